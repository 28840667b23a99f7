// Handles orders from RabbitMQ: it asks a dependency, and then writes a row.
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  Ctx,
  EventPattern,
  type IncomingEvent,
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

export type Way = 'consumer' | 'requeue';

export interface Order {
  readonly id?: number;
  readonly isPoison?: boolean;
}

const [way, brokerUrl, redisUrl, databasePort, dependencyUrl] = process.argv.slice(2) as [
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

async function handle({ id, isPoison }: Order): Promise<void> {
  if (isPoison) throw new DomainException('POISON', 'This order can never be handled');
  await (await dependency('/')).text();
  await pool.query('insert into handled values ($1, $2)', [way, id]);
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
    ResilienceModule.forRoot({ store: redisStore(redis, { prefix: 'drill' }), idempotency: { lease: '2s' } }),
  ],
  controllers: [way === 'consumer' ? WithConsumer : WithRequeue],
  providers: [{ provide: 'pool', useValue: { onModuleDestroy: () => pool.end() } }],
})
class App {}

const counting = { deserialize: (packet: IncomingEvent) => (void redis.incr(`deliveries:${way}`), packet) };
const app = await NestFactory.createMicroservice<RmqOptions>(App, {
  logger: false,
  transport: Transport.RMQ,
  options: {
    urls: [brokerUrl],
    queue: way,
    noAssert: true,
    noAck: false,
    prefetchCount: 10,
    deserializer: counting,
    socketOptions: { reconnectTimeInSeconds: 1 },
  },
});
await app.enableShutdownHooks().listen();
process.on('disconnect', () => process.exit());
process.send?.('ready');
