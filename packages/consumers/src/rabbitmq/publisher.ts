import type { ChannelModel, ConfirmChannel } from 'amqplib';
import { StoreTimeout, waitAtMost } from '../../../platform/src/internal.js';
import {
  type ConnectionManager,
  dropConnection,
  ensureQueue,
  ignore,
  type QueueOptions,
  type RabbitmqServer,
} from './amqp.js';

const PUBLISH_TIMEOUT_MS = 10_000;
const CLOSE_TIMEOUT_MS = 1_000;
const MAX_IDLE_CHANNELS = 20;

export interface Destination {
  readonly queue: string;
  /** How to declare the queue if it is missing. Without these, that is an error. */
  readonly options?: QueueOptions;
}

/**
 * Stores copies of messages, on a connection of its own that opens on first use. During a memory or disk alarm
 * RabbitMQ stops reading from a connection that publishes, so it would not see that connection's acknowledgements.
 */
export class Publisher {
  private manager: Promise<ConnectionManager> | undefined;
  private idle: CopyChannel[] = [];
  private blockedBy: Error | undefined;
  private readonly running = new Set<AbortController>();
  private isClosed = false;

  constructor(
    private readonly server: RabbitmqServer,
    private readonly timeoutMs = PUBLISH_TIMEOUT_MS,
  ) {}

  /** Resolves once the broker has confirmed the message. After a rejection it is rarely stored, but may be. */
  async publish(destination: Destination, content: Buffer, properties: object): Promise<void> {
    if (this.isClosed) throw new Error('The consumer has closed');
    if (this.blockedBy) throw this.blockedBy;
    const beforeSending = new AbortController();
    let connection: ChannelModel | undefined;
    const command = (): Promise<void> =>
      new Promise((resolve, reject) => {
        beforeSending.signal.addEventListener('abort', () => reject(beforeSending.signal.reason));
        this.connect()
          .then((opened) => this.send((connection = opened), destination, content, properties, beforeSending))
          .then(resolve, reject);
      });
    const giveUp = (error: Error): Error => {
      beforeSending.abort(error);
      if (connection && !this.blockedBy) dropConnection(connection, error.message);
      return error;
    };
    this.running.add(beforeSending);
    try {
      await new StoreTimeout(this.timeoutMs).run(
        command,
        (problem, cause) => cause ?? giveUp(new Error(`RabbitMQ ${problem}`)),
      );
    } finally {
      this.running.delete(beforeSending);
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    const manager = await this.manager;
    if (!manager) return;
    const { connection } = manager;
    await waitAtMost(CLOSE_TIMEOUT_MS, manager.close().catch(ignore));
    if (connection) dropConnection(connection, 'The consumer has closed');
  }

  private async send(
    connection: ChannelModel,
    { queue, options }: Destination,
    content: Buffer,
    properties: object,
    beforeSending: AbortController,
  ): Promise<void> {
    const channel = this.idle.pop() ?? new CopyChannel(await connection.createConfirmChannel());
    try {
      // An alarm shows only once something is published, and that is stored when the alarm ends. So an empty
      // message goes first, to no queue.
      await channel.send('', Buffer.alloc(0), {});
      beforeSending.signal.throwIfAborted();
      this.running.delete(beforeSending);
      if (await channel.send(queue, content, properties)) return;
      if (options) await ensureQueue(connection, queue, options);
      beforeSending.signal.throwIfAborted();
      if (!(await channel.send(queue, content, properties))) throw new Error(`There is no queue ${queue}`);
    } finally {
      if (channel.isOpen && this.idle.length < MAX_IDLE_CHANNELS) this.idle.push(channel);
      else channel.close();
    }
  }

  private async connect(): Promise<ChannelModel> {
    const manager = await (this.manager ??= this.createManager());
    // Longer than the timeout of `publish`, whose error names RabbitMQ.
    if (!manager.connection) await manager.connect({ timeout: 2 * this.timeoutMs });
    return manager.connection!;
  }

  /** Has Nest create the client from the server's addresses and credentials, with a timeout for the handshake. */
  private async createManager(): Promise<ConnectionManager> {
    const { options } = this.server;
    const connectionOptions = {
      timeout: this.timeoutMs,
      noDelay: true,
      ...options.socketOptions?.connectionOptions,
    };
    const value = { ...options, socketOptions: { ...options.socketOptions, connectionOptions } };
    const manager = await (
      Object.create(this.server, { options: { value } }) as RabbitmqServer
    ).createClient();
    manager.on('blocked', (detail) => {
      this.blockedBy = new Error(`RabbitMQ accepts no messages: ${detail?.reason}`);
      for (const each of this.running) each.abort(this.blockedBy);
    });
    manager.on('unblocked', () => (this.blockedBy = undefined));
    manager.on('disconnect', () => {
      this.blockedBy = undefined;
      this.idle = [];
    });
    return manager;
  }
}

/** Carries one message at a time, so that a return or an error belongs to that message. */
class CopyChannel {
  isOpen = true;
  private wasReturned = false;
  private error: Error | undefined;

  constructor(private readonly channel: ConfirmChannel) {
    channel.on('return', () => (this.wasReturned = true));
    channel.on('error', (error) => (this.error = error));
    channel.on('close', () => (this.isOpen = false));
  }

  /** Returns false if there is no such queue. */
  send(queue: string, content: Buffer, properties: object): Promise<boolean> {
    this.wasReturned = false;
    return new Promise((resolve, reject) => {
      this.channel.sendToQueue(queue, content, { ...properties, mandatory: true }, (cause) => {
        if (!cause) return resolve(!this.wasReturned);
        const problem = `RabbitMQ did not store a message in ${queue}, which may be full`;
        reject(this.error ?? new Error(problem, { cause }));
      });
    });
  }

  close(): void {
    if (this.isOpen) this.channel.close().catch(ignore);
  }
}
