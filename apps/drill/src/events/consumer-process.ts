// Handles orders from RabbitMQ or Kafka: it asks a dependency, and then writes a row. A note needs no dependency.
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  Ctx,
  EventPattern,
  type IncomingEvent,
  type KafkaOptions,
  MessagePattern,
  type MicroserviceOptions,
  Payload,
  type RmqContext,
  type RmqOptions,
  Transport,
} from '@nestjs/microservices';
import type { Channel, Message } from 'amqplib';
import { Redis } from 'ioredis';
import { CircuitBreaker, Consumer, DomainException, Idempotent, ResilienceModule } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { redisStore } from 'nestjs-breakwater/redis';
import pg from 'pg';
import { socketsThrough } from '../../../../libs/test-kit/src/kafka-proxy.js';

/** `@Consumer` on either broker, or a handler that requeues by hand on RabbitMQ. */
export type Way = 'rabbitmq' | 'kafka' | 'requeue';

export interface Order {
  readonly id?: number;
  readonly isPoison?: boolean;
}

// The address is RabbitMQ's URL, or the port of a proxy before Kafka.
const [way, address, redisUrl, databasePort, dependencyUrl] = process.argv.slice(2) as [
  Way,
  string,
  string,
  string,
  string,
];
const redis = new Redis(redisUrl);
const pool = new pg.Pool({
  host: '127.0.0.1',
  port: Number(databasePort),
  user: 'test',
  database: 'postgres',
});
const dependency = createFetch({ baseUrl: dependencyUrl });

const record = (id: number | undefined): Promise<unknown> =>
  pool.query('insert into handled values ($1, $2)', [way, id]);

async function handle({ id, isPoison }: Order): Promise<void> {
  if (isPoison) throw new DomainException('POISON', 'This order can never be handled');
  await (await dependency('/')).text();
  await record(id);
}

@Controller()
class WithConsumer {
  @EventPattern('order')
  @Consumer()
  @Idempotent()
  @CircuitBreaker()
  async on(@Payload() order: Order): Promise<void> {
    await handle(order);
  }

  @EventPattern('note')
  @Consumer()
  @Idempotent()
  async onNote(@Payload() note: Order): Promise<void> {
    await record(note.id);
  }

  @MessagePattern('echo')
  echo(@Payload() text: string): string {
    return text;
  }
}

@Controller()
class WithRequeue {
  @EventPattern('order')
  async on(@Payload() order: Order, @Ctx() context: unknown): Promise<void> {
    const [message, channel] = (context as RmqContext).getArgs() as unknown as [Message, Channel];
    await handle(order).then(
      () => channel.ack(message),
      () => channel.nack(message, false, !order.isPoison),
    );
  }
}

@Module({
  imports: [
    ResilienceModule.forRoot({ store: redisStore(redis, { prefix: way }), idempotency: { lease: '2s' } }),
  ],
  controllers: [way === 'requeue' ? WithRequeue : WithConsumer],
  providers: [{ provide: 'pool', useValue: { onModuleDestroy: () => pool.end() } }],
})
class App {}

function counted(packet: IncomingEvent): IncomingEvent {
  if (packet.pattern === 'order') void redis.incr(`deliveries:${way}`);
  return packet;
}

const onRabbitmq: RmqOptions = {
  transport: Transport.RMQ,
  options: {
    urls: [address],
    queue: way,
    noAssert: true,
    noAck: false,
    prefetchCount: 10,
    deserializer: { deserialize: counted },
    socketOptions: { reconnectTimeInSeconds: 1 },
  },
};

// Apart from the proxy and the count, every option is Nest's default.
const onKafka: KafkaOptions = {
  transport: Transport.KAFKA,
  options: {
    client: { brokers: [`127.0.0.1:${address}`], socketFactory: socketsThrough(Number(address)) },
    deserializer: {
      deserialize: ({ topic, value }: { topic: string; value: unknown }) =>
        counted({ pattern: topic, data: value }),
    },
  },
};

process.on('disconnect', () => process.exit());
const app = await NestFactory.createMicroservice<MicroserviceOptions>(App, {
  logger: false,
  ...(way === 'kafka' ? onKafka : onRabbitmq),
});
await app.enableShutdownHooks().listen();
process.send?.('ready');
