import { now } from '../../../platform/src/internal.js';
import { type Delivery, type HeaderChanges, headerText } from '../broker/broker.js';
import { FORMAT_HEADER, UNSTORED_HEADER } from '../broker/progress.js';
import type { Message } from './amqp.js';
import { hasRoomForHeaders, isCopyFor, propertiesOfCopy, withHeadersThatFit } from './copy.js';
import type { Inbox } from './inbox.js';
import type { Destination, Publisher } from './publisher.js';
import { COPY_HEADER, DELIVERY_COUNT_HEADER, type Redeliveries } from './redeliveries.js';
import type { Subscriber } from './subscriber.js';
import type { WaitingQueues } from './waiting-queues.js';

const DUE_HEADER = 'x-breakwater-due';
/** A connection that brought a message so recently is taken to be alive. */
const RECENT_MS = 5;

/** What the deliveries of one server share. */
export interface QueueServices {
  readonly queue: string;
  readonly publisher: Publisher;
  readonly redeliveries: Redeliveries;
  readonly waitingQueues: WaitingQueues;
  readonly subscriber: Subscriber;
}

export class RabbitmqDelivery implements Delivery {
  readonly isForOthers = false;
  wasSettled = false;
  readonly earlierDelivery: Promise<void> | undefined;
  private readonly receivedAt = now();
  private carried: HeaderChanges = {};
  /** The waiting queue under whose name it is counted, once it has begun to wait. */
  private waitsAs: string | undefined;

  /** `patternQueue` is the name of its pattern's waiting queue. */
  constructor(
    private readonly message: Message,
    private readonly inbox: Inbox,
    private readonly patternQueue: string,
    private readonly services: QueueServices,
  ) {
    const { headers } = message.properties;
    if (isCopyFor(services.queue, message))
      this.carried = { [FORMAT_HEADER]: headerText(headers![FORMAT_HEADER]) };
    // A handler may pass the headers on to a new event. Without this one, the others mean nothing there.
    delete headers?.[FORMAT_HEADER];
    inbox.add(message);
    if (this.isLost) return;
    this.earlierDelivery = services.redeliveries.earlierOutcomeOf(message)?.then((outcome) => {
      if (outcome === 'settled') this.wasSettled = true;
      else this.carried = outcome;
    });
  }

  get isLost(): boolean {
    return this.inbox.channel.isClosed;
  }

  get remainingWaitMs(): number {
    return this.message.fields.redelivered || !this.header(FORMAT_HEADER)
      ? 0
      : Number(this.header(DUE_HEADER)) - Date.now() || 0;
  }

  get isBehindWaitingEvents(): boolean {
    return !this.inbox.isWaitingQueue && this.services.waitingQueues.isBackedUp(this.patternQueue);
  }

  header(name: string): string | undefined {
    return name in this.carried ? this.carried[name] : headerText(this.message.properties.headers?.[name]);
  }

  claimPlaceToWait(headers: HeaderChanges): boolean {
    const { inbox } = this;
    const { waitingQueues } = this.services;
    if (this.nearsDeliveryLimit) return false;
    if (this.waitsAs !== undefined) return true;
    const queue = this.waitingQueueFor(headers);
    const canMove = !inbox.isWaitingQueue && waitingQueues.consumed.has(queue);
    if (canMove && inbox.waiting >= waitingQueues.limit) return false;
    inbox.waiting += 1;
    waitingQueues.count((this.waitsAs = queue), 1);
    return true;
  }

  acknowledge(): void {
    this.releasePlace();
    this.inbox.acknowledge(this.message, now() - this.receivedAt > RECENT_MS);
  }

  async giveBack(headers: HeaderChanges): Promise<void> {
    const { inbox, message } = this;
    // Or it would come straight here again.
    if (!this.isLost) await inbox.channel.stopReceiving(message);
    if (!this.isLost && this.nearsDeliveryLimit && (await this.handOver(headers).catch(() => false))) return;
    this.releasePlace();
    inbox.end(message, headers);
    inbox.channel.requeue(message);
  }

  async handOver(headers: HeaderChanges): Promise<boolean> {
    await this.inbox.channel.stopReceiving(this.message);
    await this.postpone(headers, 0);
    return true;
  }

  /** A copy takes its place, since a message that is given back cannot carry what was done. */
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
          headers[UNSTORED_HEADER] !== undefined,
        ),
      );
    } catch (error) {
      if (waitMs > 0 && waitingQueues.consumed.has(queue) && this.inbox.noteStuck(this.message))
        void this.renewPrefetch();
      throw error;
    }
    this.acknowledge();
  }

  copyToDeadLetters(name: string | undefined, headers: HeaderChanges): Promise<void> {
    const destination = { queue: name ?? `${this.services.queue}.dead`, options: { durable: true } };
    return this.copyTo(destination, { ...headers, [DUE_HEADER]: undefined, [COPY_HEADER]: undefined }, true);
  }

  /** A quorum queue drops a message that has come back too often. The count of a copy starts again. */
  private get nearsDeliveryLimit(): boolean {
    return Number(this.message.properties.headers?.[DELIVERY_COUNT_HEADER]) > 0;
  }

  /** A new subscription has a whole prefetch. An alarm may end only if the queue goes on being consumed. */
  private async renewPrefetch(): Promise<void> {
    const { channel } = this.inbox;
    if (!this.services.subscriber.canRenew) return;
    await channel.stopReceiving(this.message);
    await this.services.subscriber.subscribeAgain(channel.channel);
  }

  private waitingQueueFor(headers: HeaderChanges): string {
    return headers[UNSTORED_HEADER] ? this.services.waitingQueues.forDeadLetters : this.patternQueue;
  }

  private releasePlace(): void {
    if (this.waitsAs === undefined) return;
    this.inbox.waiting -= 1;
    this.services.waitingQueues.count(this.waitsAs, -1);
    this.waitsAs = undefined;
  }

  private async copyTo(
    destination: Destination,
    changes: HeaderChanges,
    isDeadLetter: boolean,
  ): Promise<void> {
    const { queue, publisher } = this.services;
    const whole = propertiesOfCopy(queue, this.message, changes);
    // A handler that runs again needs every header.
    if (!isDeadLetter && !hasRoomForHeaders(whole))
      throw new Error('The headers of the event leave no room for ours');
    await publisher.publish(destination, this.message.content, withHeadersThatFit(whole));
  }
}
