import type { Channel, Connection } from 'amqplib';
import { InfrastructureException } from '../../../core/src/index.js';
import { cleanMessageOf } from '../../../errors/src/internal.js';
import { wrap } from '../../../platform/src/internal.js';
import type { AdapterHost } from '../broker/broker-adapter.js';
import { dropConnection, ensureQueue, ignore, type RabbitmqServer, type Socket } from './amqp.js';
import type { WaitingQueues } from './waiting-queues.js';

/** Keeps a server subscribed to its queue and its waiting queues, and reports when it is not. */
export class Subscriber {
  /** Once this is set, nothing is subscribed to again. */
  isClosing = false;
  private hasStarted = false;
  /** The channels that are watched, each with its latest call of `consume`. */
  private readonly watched = new WeakMap<Channel, Promise<unknown> | undefined>();
  private readonly dropped = new WeakSet<Connection>();
  private readonly waitingChannels = new WeakSet<Channel>();

  constructor(
    private readonly server: RabbitmqServer,
    private readonly waitingQueues: WaitingQueues,
    private readonly host: AdapterHost,
    private readonly warn: (message: string) => void,
  ) {
    wrap(server, 'setupChannel', (self, args, setUp) =>
      this.subscribe(args[0] as Channel, () => setUp.apply(self, args)),
    );
  }

  /** Under a fixed tag, a new subscription could not be told from the old one. */
  get canRenew(): boolean {
    return !this.server.options.consumerTag;
  }

  isForWaitingQueue(channel: Channel): boolean {
    return this.waitingChannels.has(channel);
  }

  /** Nest 11 ignores a cancellation, and so would never consume again. */
  async onCancelled(channel: Channel): Promise<void> {
    if (this.isClosing) return;
    this.stopped('RabbitMQ cancelled the subscription, as it does when a queue is deleted');
    await this.subscribeAgain(channel);
  }

  async subscribeAgain(channel: Channel): Promise<void> {
    if (!this.isClosing) await this.server.setupChannel(channel, ignore);
  }

  private async subscribe(channel: Channel, setUp: () => unknown): Promise<void> {
    const isNew = !this.watched.has(channel);
    if (isNew) this.watch(channel);
    try {
      if (isNew) await this.consumeWaitingQueues();
      await setUp();
      this.hasStarted = true;
      await this.watched.get(channel);
      this.host.onRunning();
    } catch (error) {
      // At the start Nest reports it. Later, Nest 11 would end the process.
      if (!this.hasStarted) throw error;
      this.reconnect(channel, error);
    }
  }

  private watch(channel: Channel): void {
    this.watched.set(channel, undefined);
    // Nest 11 does not wait for this call.
    wrap(channel, 'consume', (self, args, consume) => {
      const consuming = consume.apply(self, args) as Promise<unknown>;
      this.watched.set(channel, consuming);
      consuming.catch(ignore);
      return consuming;
    });
    this.reconnectOnClose(channel);
  }

  private async consumeWaitingQueues(): Promise<void> {
    const { waitingQueues } = this;
    const connection = this.server.unwrap().connection!;
    await Promise.all(
      waitingQueues.names.map(async (queue) => {
        try {
          await ensureQueue(connection, queue, waitingQueues.options);
          const channel = await connection.createChannel();
          this.waitingChannels.add(channel);
          channel.on('error', ignore);
          await this.consumeWaitingQueue(channel, queue);
          this.reconnectOnClose(channel);
          waitingQueues.consumed.add(queue);
        } catch (error) {
          waitingQueues.consumed.delete(queue);
          if (this.server.unwrap().connection !== connection) return;
          this.warn(
            `The queue ${queue} cannot be used, so events that wait may hold up others; create it, or let this account do so: ${cleanMessageOf(error)}`,
          );
        }
      }),
    );
  }

  private async consumeWaitingQueue(channel: Channel, queue: string): Promise<void> {
    const { server, waitingQueues } = this;
    await channel.prefetch(waitingQueues.limit, false);
    await channel.consume(queue, (message) => {
      if (message) return void server.handleMessage(message, channel).catch(ignore);
      if (this.isClosing) return;
      ensureQueue(server.unwrap().connection!, queue, waitingQueues.options)
        .then(() => this.consumeWaitingQueue(channel, queue))
        .catch((error: unknown) => this.reconnect(channel, error));
    });
  }

  /** The connection manager opens a channel only on a new connection. */
  private reconnectOnClose(channel: Channel): void {
    let cause: unknown;
    channel.on('error', (error) => (cause = error));
    const onDisconnect = (error?: Error): unknown => (cause ??= error);
    (channel.connection as Socket).setMaxListeners(0).once('close', onDisconnect);
    // A lost connection closes its channels first, and then gives its error.
    channel.on('close', () =>
      queueMicrotask(() => this.reconnect(channel, cause ?? new Error('Its channel was closed'))),
    );
  }

  private reconnect(channel: Channel, cause: unknown): void {
    // The first cause is the real one. The connection's other channels only follow.
    if (this.isClosing || !this.hasStarted || this.dropped.has(channel.connection)) return;
    this.dropped.add(channel.connection);
    this.stopped(cleanMessageOf(cause), cause);
    dropConnection(channel, 'The consumer subscribes again on a new connection');
  }

  private stopped(problem: string, cause?: unknown): void {
    const message = `No events arrive from the queue ${this.server.options.queue}: ${problem}`;
    this.host.onStopped(new InfrastructureException('CONSUMER_STOPPED', message, { cause }));
  }
}
