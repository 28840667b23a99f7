import type { Channel, ConsumeMessage } from 'amqplib';
import { wrap } from '../../../platform/src/internal.js';
import { ignore, type RabbitmqServer } from './amqp.js';

interface Listeners {
  /** The app tried to settle an event that belongs to a `@Consumer`. */
  readonly onStrayAck: () => void;
  /** The app rejected a message that we had acknowledged for it. */
  readonly onLateNack: (message: ConsumeMessage, requeue: boolean) => void;
}

/** A channel whose messages are settled partly by us and partly by the app. Settling one twice would close it. */
export class SharedChannel {
  isClosed = false;
  /** The messages that we have not taken and the app has not settled. The prefetch bounds them. */
  private readonly open = new Set<ConsumeMessage>();
  /** The app cannot settle these. `'closed'` is for one that it has tried to settle since. */
  private readonly taken = new WeakMap<ConsumeMessage, 'consumer' | 'acknowledged' | 'closed'>();
  private isSettling = false;
  private readonly cancelled = new Map<string, Promise<unknown>>();
  private roundTrip: Promise<unknown> | undefined;
  private nextRoundTrip: Promise<unknown> | undefined;

  constructor(
    readonly channel: Channel,
    private readonly prefetch: Pick<RabbitmqServer['options'], 'prefetchCount' | 'isGlobalPrefetchCount'>,
    { onStrayAck, onLateNack }: Listeners,
  ) {
    channel.on('close', () => (this.isClosed = true));
    for (const method of ['ack', 'nack', 'reject'])
      wrap(channel, method, (self, args, settle) => {
        if (this.isSettling) return settle.apply(self, args);
        const [message, allUpTo, ...rest] = args as [ConsumeMessage, unknown];
        // Settling many at once would include our events, which may yet fail.
        if (allUpTo && method !== 'reject') {
          for (const each of this.open)
            if (each.fields.deliveryTag <= message.fields.deliveryTag && this.open.delete(each))
              settle.call(self, each, false, ...rest);
          return undefined;
        }
        this.open.delete(message);
        const state = this.taken.get(message);
        if (!state) return settle.apply(self, args);
        if (state === 'consumer') return onStrayAck();
        this.taken.set(message, 'closed');
        if (state === 'acknowledged' && method !== 'ack')
          onLateNack(message, args[method === 'nack' ? 2 : 1] !== false);
        return undefined;
      });
    wrap(channel, 'ackAll', () => this.open.forEach((each) => channel.ack(each)));
    wrap(channel, 'nackAll', (_self, [requeue]) =>
      this.open.forEach((each) => channel.nack(each, false, requeue !== false)),
    );
  }

  receive(message: ConsumeMessage): void {
    this.open.add(message);
  }

  isOpen(message: ConsumeMessage): boolean {
    return this.open.has(message);
  }

  take(message: ConsumeMessage): void {
    this.open.delete(message);
    this.taken.set(message, 'consumer');
  }

  /** For a handler without `@Consumer` that has ended. A later acknowledgement of its own is harmless. */
  acknowledgeIfOpen(message: ConsumeMessage): void {
    if (!this.open.delete(message)) return;
    this.taken.set(message, 'acknowledged');
    this.acknowledge(message);
  }

  acknowledge(message: ConsumeMessage): void {
    this.settle(() => this.channel.ack(message));
  }

  requeue(message: ConsumeMessage): void {
    this.settle(() => this.channel.nack(message, false, true));
  }

  /** Ends the subscription that brought this message. Its other messages stay ours to settle. */
  stopReceiving({ fields: { consumerTag } }: ConsumeMessage): Promise<unknown> {
    if (!this.cancelled.has(consumerTag))
      this.cancelled.set(consumerTag, this.channel.cancel(consumerTag).catch(ignore));
    return this.cancelled.get(consumerTag)!;
  }

  hasStoppedReceiving({ fields }: ConsumeMessage): boolean {
    return this.cancelled.has(fields.consumerTag);
  }

  /** Resolves when the broker has answered a request sent after this call, or the channel has closed. */
  ping(): Promise<unknown> {
    if (this.roundTrip) return (this.nextRoundTrip ??= this.roundTrip.then(() => this.ping()));
    const { prefetchCount, isGlobalPrefetchCount = false } = this.prefetch;
    this.nextRoundTrip = undefined;
    // Setting the prefetch to what it is changes nothing, and needs no permission.
    return (this.roundTrip = Promise.resolve()
      .then(() => this.channel.prefetch(prefetchCount, isGlobalPrefetchCount))
      .catch(ignore)
      .then(() => (this.roundTrip = undefined)));
  }

  private settle(how: () => void): void {
    this.isSettling = true;
    try {
      how();
    } catch {
      // The channel has closed, so the message is back in its queue.
    }
    this.isSettling = false;
  }
}
