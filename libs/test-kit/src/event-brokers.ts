import { randomUUID } from 'node:crypto';
import { Controller, type Type } from '@nestjs/common';
import { Ctx, EventPattern, Payload, Transport } from '@nestjs/microservices';
import amqp from 'amqplib';
import { Kafka, logLevel, Partitioners } from 'kafkajs';
import type { ResilienceModuleOptions } from 'nestjs-breakwater';
import { afterTest } from './fixtures.js';
import { startMicroservice } from './nest-app.js';

export interface Letter {
  readonly body: string;
  readonly headers: Readonly<Record<string, string>>;
}

/** A queue or topic of one test, which is used through the broker's own client. */
export interface TestEventSource {
  /** The name of the queue or topic, and the pattern of its events. */
  readonly name: string;
  transport(options?: object): object;
  send(data: unknown, headers?: Record<string, string>): Promise<unknown>;
  sendRaw(body: string, headers?: Record<string, string>): Promise<unknown>;
  deadLetters(): Promise<Letter[]>;
}

const asText = (headers: object = {}): Record<string, string> =>
  Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, String(value)]));

export async function rabbitmqSource(
  url: string,
  queueOptions: amqp.Options.AssertQueue = { durable: true },
): Promise<TestEventSource & { readonly channel: amqp.ConfirmChannel }> {
  const name = `orders-${randomUUID()}`;
  const connection = await amqp.connect(url);
  connection.on('error', () => undefined);
  afterTest(() => connection.close().catch(() => undefined));
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue(name, queueOptions);
  const letters: Letter[] = [];
  const sendRaw = (body: string, headers?: object): Promise<unknown> => {
    channel.sendToQueue(name, Buffer.from(body), { headers, messageId: randomUUID() });
    return channel.waitForConfirms();
  };
  return {
    name,
    channel,
    sendRaw,
    send: (data, headers) => sendRaw(JSON.stringify({ pattern: name, data }), headers),
    transport: (options) => ({
      transport: Transport.RMQ,
      options: {
        urls: [url],
        queue: name,
        queueOptions,
        noAck: false,
        prefetchCount: 20,
        ...options,
      },
    }),
    async deadLetters() {
      await channel.assertQueue(`${name}.dead`, { durable: true });
      for (let got; (got = await channel.get(`${name}.dead`, { noAck: true }));)
        letters.push({ body: got.content.toString(), headers: asText(got.properties.headers) });
      return letters;
    },
  };
}

export async function kafkaSource(port: number): Promise<TestEventSource & { readonly kafka: Kafka }> {
  const [name, brokers] = [`orders-${randomUUID()}`, [`127.0.0.1:${port}`]];
  const kafka = new Kafka({ brokers, logLevel: logLevel.NOTHING });
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  afterTest(() => producer.disconnect());
  const group = {
    sessionTimeout: 3_000,
    rebalanceTimeout: 3_000,
    heartbeatInterval: 500,
    maxWaitTimeInMs: 100,
  };
  const sendRaw = (value: string, headers?: Record<string, string>): Promise<unknown> =>
    producer.send({ topic: name, messages: [{ value, headers, partition: 0 }] });

  const letters: Letter[] = [];
  const reader = kafka.consumer({ groupId: `${name}-reader`, ...group });
  afterTest(() => reader.disconnect());
  await reader.subscribe({ topic: `${name}.dead`, fromBeginning: true });
  const reading = reader.run({
    eachMessage: async ({ message }) =>
      void letters.push({ body: String(message.value), headers: asText(message.headers) }),
  });
  afterTest(() => reading);
  return {
    name,
    kafka,
    sendRaw,
    send: (data, headers) => sendRaw(JSON.stringify(data), headers),
    transport: (options) => ({
      transport: Transport.KAFKA,
      options: {
        client: { brokers },
        consumer: { groupId: name, ...group },
        ...options,
      },
    }),
    deadLetters: () => reading.then(() => letters),
  };
}

/** A handler's decorators, and what it does with the payload and the context. */
type Handler = readonly [MethodDecorator[], (...args: unknown[]) => unknown];

/** A controller `Events`, whose handlers are `on0`, `on1` and so on. */
export function controllerFor(pattern: string, ...handlers: Handler[]): Type {
  @Controller()
  class Events {}
  for (const [index, [decorators, handle]] of handlers.entries()) {
    const key = `on${index}`;
    const { [key]: value } = { [key]: async (...args: unknown[]) => handle(...args) };
    Object.defineProperty(Events.prototype, key, { value, configurable: true });
    Payload()(Events.prototype, key, 0);
    Ctx()(Events.prototype, key, 1);
    const all = [EventPattern(pattern) as MethodDecorator, ...decorators];
    Object.defineProperty(
      Events.prototype,
      key,
      Reflect.decorate(all, Events.prototype, key, { value, configurable: true }),
    );
  }
  return Events;
}

export function consuming(
  source: TestEventSource,
  handlers: Handler[],
  resilience: ResilienceModuleOptions = {},
  options = {},
): ReturnType<typeof startMicroservice> {
  return startMicroservice(source.transport(options), {
    controllers: [controllerFor(source.name, ...handlers)],
    resilience,
  });
}
