import type { Flag } from '../../../../platform/src/internal.js';
import { type Delivery, type HeaderChanges, headerText, withHeaders } from '../broker/broker.js';
import type { BatchRun, Outcome } from './batch-run.js';
import type { DeadLetterProducers } from './dead-letter-producers.js';
import type { Message } from './kafkajs.js';

const GROUP_HEADER = 'x-breakwater-group';

export interface DeliveryServices {
  readonly groupId: string | undefined;
  readonly deadLetters: DeadLetterProducers;
  readonly stopping: Flag;
}

/** One message on its way through Nest. It stays `plain` unless a `@Consumer` takes it. */
export class KafkaDelivery implements Delivery {
  /** A rebalance waits for a running event, and ends a postponed one's wait. */
  readonly isLost = false;
  isForOthers = false;
  outcome: Outcome = 'plain';

  constructor(
    private readonly message: Message,
    private readonly run: BatchRun,
    private readonly services: DeliveryServices,
  ) {}

  take(isMatchedByPattern: boolean): this {
    const group = this.header(GROUP_HEADER);
    const isStrayLetter = isMatchedByPattern && this.topic.endsWith('.dead');
    this.isForOthers = group !== undefined && (group !== this.services.groupId || isStrayLetter);
    this.outcome = 'given-back';
    this.run.supervise();
    return this;
  }

  header(name: string): string | undefined {
    return this.run.progress.headersOf(this.message)[name] ?? headerText(this.message.headers?.[name]);
  }

  acknowledge(): void {
    this.outcome = 'settled';
  }

  giveBack(headers: HeaderChanges): Promise<void> {
    this.outcome = 'given-back';
    return this.run.saveProgress(this.message, headers);
  }

  /** A copy in the topic would reach every other group too. */
  async handOver(): Promise<boolean> {
    return false;
  }

  /** The event keeps its place in the partition, so the wait is spent here. */
  async postpone(headers: HeaderChanges, waitMs: number, onClose?: () => Promise<void>): Promise<void> {
    this.outcome = 'postponed';
    await Promise.all([this.run.saveProgress(this.message, headers), this.run.wait(waitMs)]);
    if (this.services.stopping.raised) await onClose?.();
  }

  copyToDeadLetters(name: string | undefined, changes: HeaderChanges): Promise<void> {
    const { key, value, headers } = this.message;
    const { groupId, deadLetters } = this.services;
    const copy = { key, value, headers: withHeaders(headers, { ...changes, [GROUP_HEADER]: groupId }) };
    return deadLetters.store(name ?? `${this.topic}.dead`, copy);
  }

  private get topic(): string {
    return this.run.payload.batch.topic;
  }
}
