import type { ConsumeMessage } from 'amqplib';
import type { Outcome, Redeliveries } from './redeliveries.js';
import type { SharedChannel } from './shared-channel.js';

/** In prefetches, the most events that may wait because the broker accepts no copies. */
const MAX_STUCK_PREFETCHES = 10;

/** Tracks the events of one channel until they are acknowledged. If it closes, their outcomes are kept for redelivery. */
export class AckTracker {
  /** How many events have failed and are waiting for a retry. */
  waiting = 0;
  /** Once the channel has closed, each message has the function that passes its outcome to the redelivery. */
  private readonly unsettled = new Map<ConsumeMessage, ((outcome: Outcome) => void) | undefined>();
  /** The messages that wait here because they could not be moved to a waiting queue. */
  private readonly stuck = new Set<ConsumeMessage>();
  /** The messages whose acknowledgements are held back until the connection is known to be alive. */
  private readonly handled = new Set<ConsumeMessage>();
  /** The latest messages with an id to be acknowledged. Only a prefetch's worth can still be on their way. */
  private readonly acknowledged: ConsumeMessage[] = [];

  constructor(
    readonly channel: SharedChannel,
    readonly isWaitingQueue: boolean,
    private readonly prefetchCount: number,
    redeliveries: Redeliveries,
  ) {
    channel.channel.on('close', () => {
      for (const message of this.unsettled.keys())
        redeliveries.expect(message, new Promise((resolve) => this.unsettled.set(message, resolve)));
      for (const message of [...this.handled, ...this.acknowledged])
        redeliveries.expect(message, Promise.resolve('settled'));
    });
  }

  add(message: ConsumeMessage): void {
    this.channel.take(message);
    this.unsettled.set(message, undefined);
  }

  /** Records how a message's delivery ended. */
  end(message: ConsumeMessage, outcome: Outcome): void {
    this.unsettled.get(message)?.(outcome);
    this.unsettled.delete(message);
    this.stuck.delete(message);
  }

  /** Notes an event that could not be moved. Returns true if such events now take half of a subscription's prefetch. */
  markStuck(message: ConsumeMessage): boolean {
    const { stuck, prefetchCount } = this;
    if (stuck.add(message).size >= prefetchCount * MAX_STUCK_PREFETCHES) return false;
    if (this.isWaitingQueue || this.channel.isClosed || this.channel.hasStoppedReceiving(message))
      return false;
    const alike = [...stuck].filter(({ fields }) => fields.consumerTag === message.fields.consumerTag);
    return alike.length >= prefetchCount / 2;
  }

  /**
   * The broker does not confirm an acknowledgement. If it is lost, a message with no id cannot be told from an equal one that
   * follows it, and runs again. So with `checkFirst`, it is sent only on a connection that has just answered.
   */
  acknowledge(message: ConsumeMessage, checkFirst: boolean): void {
    const { channel, handled, acknowledged } = this;
    this.end(message, 'settled');
    if (message.properties.messageId || message.properties.headers?.['idempotency-key']) {
      if (acknowledged.push(message) > this.prefetchCount) acknowledged.shift();
    } else if (checkFirst) {
      handled.add(message);
      return void channel.ping().then(() => handled.delete(message) && channel.acknowledge(message));
    }
    channel.acknowledge(message);
  }

  /** Sends the acknowledgements that are on hold. */
  flush(): void {
    for (const message of this.handled) this.channel.acknowledge(message);
    this.handled.clear();
  }
}
