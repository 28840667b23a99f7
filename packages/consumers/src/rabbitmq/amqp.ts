import type { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import type { Channel, ChannelModel, Connection, ConsumeMessage, Options } from 'amqplib';
import type { Server } from '../broker/broker-adapter.js';

// The parts of amqp-connection-manager and Nest's `ServerRMQ` that are used, and what amqplib's types leave out.

export interface QueueOptions extends Options.AssertQueue {
  readonly arguments?: Readonly<Record<string, unknown>>;
}

export type Socket = Connection & EventEmitter & { readonly stream: Duplex };

export interface ConnectionManager {
  readonly connection: ChannelModel | undefined;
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
  handleMessage(message: ConsumeMessage, channel: Channel): Promise<unknown>;
  unwrap(): ConnectionManager;
}

export const ignore = (): undefined => undefined;

/** Ends a connection without asking the broker, which may not answer. Its manager then makes a new one. */
export function dropConnection({ connection }: Channel | ChannelModel, reason: string): void {
  (connection as Socket).stream.destroy(new Error(reason));
}

/** Declaring a queue fails if its operator gave it other arguments, so it is looked for first. */
export async function ensureQueue(
  connection: ChannelModel,
  queue: string,
  options: QueueOptions,
): Promise<void> {
  // A refusal closes the channel that it happens on.
  const onOwnChannel = async (work: (channel: Channel) => Promise<unknown>): Promise<void> => {
    const channel = (await connection.createChannel()).on('error', ignore);
    await work(channel);
    await channel.close();
  };
  await onOwnChannel((channel) => channel.checkQueue(queue)).catch(() =>
    onOwnChannel((channel) => channel.assertQueue(queue, options)),
  );
}
