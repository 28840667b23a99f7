import type { ConsumeMessage } from 'amqplib';
import { now } from '../../../platform/src/internal.js';
import { type BrokerMessage, DEAD_SUFFIX, succeeds } from '../broker/broker-adapter.js';
import { type HeaderChanges, headerText } from '../broker/headers.js';
import { FORMAT_HEADER, PENDING_LETTER_HEADER } from '../broker/progress.js';
import type { AckTracker } from './ack-tracker.js';
import { hasRoomForHeaders, isCopyFor, propertiesOfCopy, withHeadersThatFit } from './copy.js';
import type { Destination } from './publisher.js';
import type { RabbitmqAdapter } from './rabbitmq-adapter.js';
import { COPY_HEADER, DELIVERY_COUNT_HEADER } from './redeliveries.js';

const DUE_HEADER = 'x-breakwater-due';
/** A connection that brought a message so recently is taken to be alive. */
const RECENT_MS = 5;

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
    private readonly raw: ConsumeMessage,
    private readonly tracker: AckTracker,
    private readonly patternQueue: string,
    private readonly adapter: RabbitmqAdapter,
  ) {
    const { headers } = raw.properties;
    if (isCopyFor(adapter.queue, raw))
      this.savedHeaders = { [FORMAT_HEADER]: headerText(headers![FORMAT_HEADER]) };
    // A handler may pass the headers on to a new event. Without this one, the others mean nothing there.
    delete headers?.[FORMAT_HEADER];
    tracker.add(raw);
    if (this.isLost) return;
    this.earlierDelivery = adapter.redeliveries.earlierOutcomeOf(raw)?.then((outcome) => {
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
    return !this.tracker.isWaitingQueue && this.adapter.waitingQueues.isBackedUp(this.patternQueue);
  }

  header(name: string): string | undefined {
    return name in this.savedHeaders
      ? this.savedHeaders[name]
      : headerText(this.raw.properties.headers?.[name]);
  }

  reserveWaitSlot(headers: HeaderChanges): boolean {
    const { tracker } = this;
    const { waitingQueues } = this.adapter;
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
    const { waitingQueues, redeliveries } = this.adapter;
    const queue = this.waitingQueueFor(headers);
    const destination = waitingQueues.consumed.has(queue)
      ? { queue, options: waitingQueues.options }
      : { queue: this.adapter.queue };
    const due = waitMs > 0 ? String(Date.now() + waitMs) : undefined;
    const isDeadLetter = headers[PENDING_LETTER_HEADER] !== undefined;
    try {
      await redeliveries.replaceWithCopy((copyId) =>
        this.copyTo(destination, { ...headers, [DUE_HEADER]: due, [COPY_HEADER]: copyId }, isDeadLetter),
      );
    } catch (error) {
      if (waitMs > 0 && waitingQueues.consumed.has(queue) && this.tracker.markStuck(this.raw))
        void this.renewPrefetch();
      throw error;
    }
    this.acknowledge();
  }

  copyToDeadLetters(name: string | undefined, headers: HeaderChanges): Promise<void> {
    const destination = { queue: name ?? this.adapter.queue + DEAD_SUFFIX, options: { durable: true } };
    return this.copyTo(destination, { ...headers, [DUE_HEADER]: undefined, [COPY_HEADER]: undefined }, true);
  }

  /** A quorum queue drops a message that has come back too often. The count of a copy starts again. */
  private get nearsDeliveryLimit(): boolean {
    return Number(this.raw.properties.headers?.[DELIVERY_COUNT_HEADER]) > 0;
  }

  /** A new subscription has a whole prefetch. The broker's memory alarm may end only if the queue is still consumed. */
  private async renewPrefetch(): Promise<void> {
    const { channel } = this.tracker;
    if (!this.adapter.subscriber.canRenew) return;
    await channel.stopReceiving(this.raw);
    await this.adapter.subscriber.subscribeAgain(channel.channel);
  }

  private waitingQueueFor(headers: HeaderChanges): string {
    return headers[PENDING_LETTER_HEADER] ? this.adapter.waitingQueues.forDeadLetters : this.patternQueue;
  }

  private releaseWaitSlot(): void {
    if (this.countedIn === undefined) return;
    this.tracker.waiting -= 1;
    this.adapter.waitingQueues.count(this.countedIn, -1);
    this.countedIn = undefined;
  }

  private async copyTo(target: Destination, changes: HeaderChanges, isDeadLetter: boolean): Promise<void> {
    const { queue, publisher } = this.adapter;
    const whole = propertiesOfCopy(queue, this.raw, changes);
    // A handler that runs again needs every header.
    if (!isDeadLetter && !hasRoomForHeaders(whole))
      throw new Error('The headers of the event leave no room for ours');
    await publisher.publish(target, this.raw.content, withHeadersThatFit(whole));
  }
}
