import type { Message } from './amqp.js';
import type { Outcome, Redeliveries } from './redeliveries.js';
import type { SharedChannel } from './shared-channel.js';

/** In prefetches, the most events that may wait because the broker accepts no copies. */
const MAX_STUCK_PREFETCHES = 10;

/** The events that one channel has brought. If it closes, their outcomes are kept for their next deliveries. */
export class Inbox {
  /** How many of them have failed and wait. */
  waiting = 0;
  /** Each holds the function that passes on its outcome, once the channel has closed. */
  private readonly unsettled = new Map<Message, ((outcome: Outcome) => void) | undefined>();
  /** They wait here because they could not be moved. */
  private readonly stuck = new Set<Message>();
  /** Their acknowledgements are on hold until the broker is known to listen. */
  private readonly handled = new Set<Message>();
  /** The latest messages with an id to be acknowledged. Only a prefetch's worth can still be on their way. */
  private readonly acknowledged: Message[] = [];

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

  add(message: Message): void {
    this.channel.take(message);
    this.unsettled.set(message, undefined);
  }

  /** Records how a message's delivery ended. */
  end(message: Message, outcome: Outcome): void {
    this.unsettled.get(message)?.(outcome);
    this.unsettled.delete(message);
    this.stuck.delete(message);
  }

  /** Notes an event that could not be moved. Returns true if such events now take half of a subscription's prefetch. */
  noteStuck(message: Message): boolean {
    const { stuck, prefetchCount } = this;
    if (stuck.add(message).size >= prefetchCount * MAX_STUCK_PREFETCHES) return false;
    if (this.isWaitingQueue || this.channel.isClosed || this.channel.hasStoppedReceiving(message))
      return false;
    const alike = [...stuck].filter(({ fields }) => fields.consumerTag === message.fields.consumerTag);
    return alike.length >= prefetchCount / 2;
  }

  /**
   * An acknowledgement has no answer. If it is lost, a message with no id cannot be told from an equal one that
   * follows it, and runs again. So with `checkFirst`, it is sent only on a connection that has just answered.
   */
  acknowledge(message: Message, checkFirst: boolean): void {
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
