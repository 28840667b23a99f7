import { Controller, type INestMicroservice, Module, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Ctx, EventPattern, type RmqContext, type RmqOptions, Transport } from '@nestjs/microservices';
import amqp from 'amqplib';
import { Consumer, ResilienceModule } from 'nestjs-breakwater';
import { percentile } from '../../../../libs/load/src/index.js';
import { startPostgres } from '../../../../libs/servers/src/postgres-server.js';
import { startRabbitmq } from '../../../../libs/servers/src/rabbitmq-server.js';

const TURNS = 9;
const WARM_UP_TURNS = 2;
const EVENTS = 3_000;

let handle: () => Promise<unknown>;

@Controller()
class ByHand {
  @EventPattern('event') async on(@Ctx() context: unknown): Promise<void> {
    await handle();
    const [message, channel] = (context as RmqContext).getArgs() as unknown as [amqp.Message, amqp.Channel];
    channel.ack(message);
  }
}

@Controller()
class WithConsumer {
  @EventPattern('event') @Consumer() async on(_event: unknown): Promise<void> {
    await handle();
  }
}

async function start(controller: Type, url: string): Promise<INestMicroservice> {
  @Module({ imports: [ResilienceModule.forRoot()], controllers: [controller] })
  class App {}
  const options = {
    urls: [url],
    queue: controller.name,
    queueOptions: { durable: true },
    noAck: false,
    prefetchCount: 50,
  };
  const app = await NestFactory.createMicroservice<RmqOptions>(App, {
    logger: false,
    transport: Transport.RMQ,
    options,
  });
  await app.listen();
  return app;
}

/** The queue is filled while the first handlers wait, so that sending is not timed. */
async function eventsPerSecond(
  channel: amqp.ConfirmChannel,
  queue: string,
  work: () => unknown,
): Promise<number> {
  let [left, onEnd] = [EVENTS, (): void => undefined];
  const ended = new Promise<void>((resolve) => (onEnd = resolve));
  const body = Buffer.from(JSON.stringify({ pattern: 'event', data: { id: 1, items: ['kettle'] } }));
  for (let count = 0; count < EVENTS; count++) channel.sendToQueue(queue, body);
  const filled = channel.waitForConfirms();
  handle = async () => {
    await filled;
    await work();
    if (--left === 0) onEnd();
  };
  await filled;
  const startedAt = performance.now();
  await ended;
  return (EVENTS * 1_000) / (performance.now() - startedAt);
}

export async function compareEvents(): Promise<void> {
  console.log('\nEvents a second from RabbitMQ, with @Consumer and with an acknowledgement by hand.');
  const [broker, postgres] = await Promise.all([startRabbitmq(), startPostgres()]);
  const apps = [await start(ByHand, broker.url), await start(WithConsumer, broker.url)];
  const connection = await amqp.connect(broker.url);
  try {
    const channel = await connection.createConfirmChannel();
    await postgres.pool.query('create table orders (id int)');
    const works = {
      'does nothing': () => undefined,
      'writes a row': () => postgres.pool.query('insert into orders values ($1)', [1]),
    };
    const rows: Record<string, object> = {};
    for (const [name, work] of Object.entries(works)) {
      const turns: [number, number][] = [];
      for (let turn = 0; turn < TURNS; turn++)
        turns.push([
          await eventsPerSecond(channel, ByHand.name, work),
          await eventsPerSecond(channel, WithConsumer.name, work),
        ]);
      const [byHand, ours] = [0, 1].map((side) =>
        percentile(
          turns.slice(WARM_UP_TURNS).map((turn) => turn[side]!),
          0.5,
        ),
      ) as [number, number];
      rows[name] = {
        'by hand': Math.round(byHand),
        '@Consumer': Math.round(ours),
        ratio: +(ours / byHand).toFixed(2),
      };
    }
    console.table(rows);
  } finally {
    await connection.close();
    for (const app of apps) await app.close();
    await Promise.all([broker.stop(), postgres.stop()]);
  }
}
