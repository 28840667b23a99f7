import { now } from '../../../platform/src/internal.js';
import { type BrokerMessage, DEAD_SUFFIX, succeeds } from '../broker/broker-adapter.js';
import { type HeaderChanges, headerText } from '../broker/headers.js';
import { FORMAT_HEADER, PENDING_LETTER_HEADER } from '../broker/progress.js';
import type { AckTracker } from './ack-tracker.js';
import type { RawMessage } from './amqp.js';
import { hasRoomForHeaders, isCopyFor, propertiesOfCopy, withHeadersThatFit } from './copy.js';
import type { Destination, Publisher } from './publisher.js';
import { COPY_HEADER, DELIVERY_COUNT_HEADER, type Redeliveries } from './redeliveries.js';
import type { Subscriber } from './subscriber.js';
import type { WaitingQueues } from './waiting-queues.js';

const DUE_HEADER = 'x-breakwater-due';
/** A connection that brought a message so recently is taken to be alive. */
const RECENT_MS = 5;

/** What the messages of one server share. */
export interface QueueServices {
  readonly queue: string;
  readonly publisher: Publisher;
  readonly redeliveries: Redeliveries;
  readonly waitingQueues: WaitingQueues;
  readonly subscriber: Subscriber;
}

/** One message that a `@Consumer` has taken. Progress is saved by replacing the message with a copy. */
export class RabbitmqMessage implements BrokerMessage {
  shouldSkip = false;
  readonly earlierDelivery: Promise<void> | undefined;
  private readonly receivedAt = now();
  private savedHeaders: HeaderChanges = {};
  /** The waiting queue that this message counts towards, once it has begun to wait. */
  private countedIn: string | undefined;

  /** `patternQueue` is the name of its pattern's waiting queue. */
  constructor(
    private readonly raw: RawMessage,
    private readonly tracker: AckTracker,
    private readonly patternQueue: string,
    private readonly services: QueueServices,
  ) {
    const { headers } = raw.properties;
    if (isCopyFor(services.queue, raw))
      this.savedHeaders = { [FORMAT_HEADER]: headerText(headers![FORMAT_HEADER]) };
    // A handler may pass the headers on to a new event. Without this one, the others mean nothing there.
    delete headers?.[FORMAT_HEADER];
    tracker.add(raw);
    if (this.isLost) return;
    this.earlierDelivery = services.redeliveries.earlierOutcomeOf(raw)?.then((outcome) => {
      if (outcome === 'settled') this.shouldSkip = true;
      else this.savedHeaders = outcome;
    });
  }

  get isLost(): boolean {
    return this.tracker.channel.isClosed;
  }

  get remainingWaitMs(): number {
    return this.raw.fields.redelivered || !this.header(FORMAT_HEADER)
      ? 0
      : Number(this.header(DUE_HEADER)) - Date.now() || 0;
  }

  get isBehindWaitingEvents(): boolean {
    return !this.tracker.isWaitingQueue && this.services.waitingQueues.isBackedUp(this.patternQueue);
  }

  header(name: string): string | undefined {
    return name in this.savedHeaders
      ? this.savedHeaders[name]
      : headerText(this.raw.properties.headers?.[name]);
  }

  reserveWaitSlot(headers: HeaderChanges): boolean {
    const { tracker } = this;
    const { waitingQueues } = this.services;
    if (this.nearsDeliveryLimit) return false;
    if (this.countedIn !== undefined) return true;
    const queue = this.waitingQueueFor(headers);
    const canMove = !tracker.isWaitingQueue && waitingQueues.consumed.has(queue);
    if (canMove && tracker.waiting >= waitingQueues.limit) return false;
    tracker.waiting += 1;
    waitingQueues.count((this.countedIn = queue), 1);
    return true;
  }

  acknowledge(): void {
    this.releaseWaitSlot();
    this.tracker.acknowledge(this.raw, now() - this.receivedAt > RECENT_MS);
  }

  async returnToBroker(headers: HeaderChanges): Promise<void> {
    const { tracker, raw } = this;
    // The broker would otherwise deliver the message straight back to this process.
    if (!this.isLost) await tracker.channel.stopReceiving(raw);
    if (!this.isLost && this.nearsDeliveryLimit && (await succeeds(this.returnWithProgress(headers)))) return;
    this.releaseWaitSlot();
    tracker.end(raw, headers);
    tracker.channel.requeue(raw);
  }

  async returnWithProgress(headers: HeaderChanges): Promise<void> {
    await this.tracker.channel.stopReceiving(this.raw);
    await this.postpone(headers, 0);
  }

  /** Replaces the message with a copy, since a requeued message cannot carry new headers. */
  async postpone(headers: HeaderChanges, waitMs: number): Promise<void> {
    const { waitingQueues, redeliveries } = this.services;
    const queue = this.waitingQueueFor(headers);
    const destination = waitingQueues.consumed.has(queue)
      ? { queue, options: waitingQueues.options }
      : { queue: this.services.queue };
    const due = waitMs > 0 ? String(Date.now() + waitMs) : undefined;
    try {
      await redeliveries.replaceWithCopy((copyId) =>
        this.copyTo(
          destination,
          { ...headers, [DUE_HEADER]: due, [COPY_HEADER]: copyId },
          headers[PENDING_LETTER_HEADER] !== undefined,
        ),
      );
    } catch (error) {
      if (waitMs > 0 && waitingQueues.consumed.has(queue) && this.tracker.markStuck(this.raw))
        void this.renewPrefetch();
      throw error;
    }
    this.acknowledge();
  }

  copyToDeadLetters(name: string | undefined, headers: HeaderChanges): Promise<void> {
    const destination = { queue: name ?? this.services.queue + DEAD_SUFFIX, options: { durable: true } };
    return this.copyTo(destination, { ...headers, [DUE_HEADER]: undefined, [COPY_HEADER]: undefined }, true);
  }

  /** A quorum queue drops a message that has come back too often. The count of a copy starts again. */
  private get nearsDeliveryLimit(): boolean {
    return Number(this.raw.properties.headers?.[DELIVERY_COUNT_HEADER]) > 0;
  }

  /** A new subscription has a whole prefetch. The broker's memory alarm may end only if the queue is still consumed. */
  private async renewPrefetch(): Promise<void> {
    const { channel } = this.tracker;
    if (!this.services.subscriber.canRenew) return;
    await channel.stopReceiving(this.raw);
    await this.services.subscriber.subscribeAgain(channel.channel);
  }

  private waitingQueueFor(headers: HeaderChanges): string {
    return headers[PENDING_LETTER_HEADER] ? this.services.waitingQueues.forDeadLetters : this.patternQueue;
  }

  private releaseWaitSlot(): void {
    if (this.countedIn === undefined) return;
    this.tracker.waiting -= 1;
    this.services.waitingQueues.count(this.countedIn, -1);
    this.countedIn = undefined;
  }

  private async copyTo(
    destination: Destination,
    changes: HeaderChanges,
    isDeadLetter: boolean,
  ): Promise<void> {
    const { queue, publisher } = this.services;
    const whole = propertiesOfCopy(queue, this.raw, changes);
    // A handler that runs again needs every header.
    if (!isDeadLetter && !hasRoomForHeaders(whole))
      throw new Error('The headers of the event leave no room for ours');
    await publisher.publish(destination, this.raw.content, withHeadersThatFit(whole));
  }
}
