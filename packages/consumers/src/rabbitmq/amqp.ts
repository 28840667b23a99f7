import type { Server } from '../broker/broker-adapter.js';

// The parts of amqplib, amqp-connection-manager and Nest's `ServerRMQ` that are used.

export interface RawMessage {
  readonly content: Buffer;
  readonly fields: {
    readonly consumerTag: string;
    readonly deliveryTag: number;
    redelivered: boolean;
    exchange: string;
    routingKey: string;
  };
  readonly properties: {
    readonly headers?: Record<string, unknown>;
    readonly messageId?: string;
    readonly replyTo?: string;
  };
}

export interface QueueOptions {
  readonly durable?: boolean;
  readonly exclusive?: boolean;
  readonly autoDelete?: boolean;
  readonly expires?: number;
  readonly arguments?: Readonly<Record<string, unknown>>;
}

export interface Socket {
  readonly stream: { destroy(error: Error): void };
  once(event: 'close', listener: (error?: Error) => void): unknown;
  setMaxListeners(count: number): this;
}

export interface Channel {
  readonly connection: Socket;
  on(event: 'error' | 'close' | 'return', listener: (error?: Error) => void): unknown;
  ack(message: RawMessage): void;
  nack(message: RawMessage, allUpTo: false, requeue: boolean): void;
  prefetch(count: number, isGlobal: boolean): Promise<unknown>;
  consume(queue: string, onMessage: (message: RawMessage | null) => void): Promise<unknown>;
  cancel(consumerTag: string): Promise<unknown>;
  checkQueue(queue: string): Promise<unknown>;
  assertQueue(queue: string, options: QueueOptions): Promise<unknown>;
  sendToQueue(queue: string, content: Buffer, options: object, onConfirm: (error: unknown) => void): unknown;
  close(): Promise<void>;
}

export interface Connection {
  readonly connection: Socket;
  createChannel(): Promise<Channel>;
  createConfirmChannel(): Promise<Channel>;
}

export interface ConnectionManager {
  readonly connection: Connection | undefined;
  connect(options: { timeout: number }): Promise<void>;
  on(
    event: 'blocked' | 'unblocked' | 'disconnect',
    listener: (detail?: { reason?: string }) => void,
  ): unknown;
  close(): Promise<void>;
}

export interface RabbitmqServer extends Server {
  readonly options: {
    readonly queue: string;
    readonly prefetchCount: number;
    readonly consumerTag?: string;
    readonly isGlobalPrefetchCount?: boolean;
    readonly queueOptions?: QueueOptions;
    readonly socketOptions?: { readonly connectionOptions?: object };
  };
  createClient(): ConnectionManager | Promise<ConnectionManager>;
  setupChannel(channel: Channel, onListening: () => void): Promise<void>;
  handleMessage(message: RawMessage, channel: Channel): Promise<unknown>;
  unwrap(): ConnectionManager;
}

export const ignore = (): undefined => undefined;

/** Ends a connection without asking the broker, which may not answer. Its manager then makes a new one. */
export function dropConnection({ stream }: Socket, reason: string): void {
  stream.destroy(new Error(reason));
}

/** Declaring a queue fails if its operator gave it other arguments, so it is looked for first. */
export async function ensureQueue(
  connection: Connection,
  queue: string,
  options: QueueOptions,
): Promise<void> {
  await onOwnChannel(connection, (channel) => channel.checkQueue(queue)).catch(() =>
    onOwnChannel(connection, (channel) => channel.assertQueue(queue, options)),
  );
}

/** A refusal closes the channel that it happens on. */
async function onOwnChannel(
  connection: Connection,
  work: (channel: Channel) => Promise<unknown>,
): Promise<void> {
  const channel = await connection.createChannel();
  channel.on('error', ignore);
  await work(channel);
  await channel.close();
}
