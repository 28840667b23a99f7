import type { IHeaders, KafkaMessage as RawMessage } from 'kafkajs';
import { type BrokerMessage, DEAD_SUFFIX } from '../broker/broker-adapter.js';
import { HEADER_PREFIX, type HeaderChanges, headerText, withHeaders } from '../broker/headers.js';
import type { BatchRun, Outcome } from './batch-run.js';
import type { KafkaAdapter } from './kafka-adapter.js';

const GROUP_HEADER = 'x-breakwater-group';
const TOPIC_HEADER = 'x-breakwater-topic';

/** One message on its way through Nest. Its outcome stays `'plain'` unless a `@Consumer` takes it. */
export class KafkaMessage implements BrokerMessage {
  /** A rebalance waits for a running event, and ends a postponed one's wait. */
  readonly isLost = false;
  shouldSkip = false;
  outcome: Outcome = 'plain';

  constructor(
    private readonly raw: RawMessage,
    private readonly run: BatchRun,
    private readonly adapter: KafkaAdapter,
  ) {}

  take(pattern?: unknown): this {
    const group = this.header(GROUP_HEADER);
    this.shouldSkip =
      (group !== undefined && group !== this.adapter.groupId) || this.isDuplicateDeadLetter(pattern);
    this.outcome = 'returned';
    this.run.startMonitoring();
    return this;
  }

  /** A dead letter's headers count only back on its own topic. To a reader of any other it is a new event. */
  header(name: string): string | undefined {
    const isForeign = name.startsWith(HEADER_PREFIX) && this.originalTopic !== this.topic;
    return this.run.progress.headersOf(this.raw)[name] ?? (isForeign ? undefined : this.ownHeader(name));
  }

  acknowledge(): void {
    this.outcome = 'settled';
  }

  returnToBroker(headers: HeaderChanges): Promise<void> {
    this.outcome = 'returned';
    return this.run.saveProgress(this.raw, headers);
  }

  /** The event keeps its place in the partition, so the wait is spent here. */
  async postpone(headers: HeaderChanges, waitMs: number, onClose?: () => Promise<void>): Promise<void> {
    this.outcome = 'postponed';
    await Promise.all([this.run.saveProgress(this.raw, headers), this.run.wait(waitMs)]);
    if (this.adapter.host.stopping.raised) await onClose?.();
  }

  copyToDeadLetters(name: string | undefined, changes: HeaderChanges): Promise<void> {
    const { key, value, headers } = this.raw;
    const { groupId, deadLetters } = this.adapter;
    const marked = withHeaders(headers, { ...changes, [GROUP_HEADER]: groupId, [TOPIC_HEADER]: this.topic });
    return deadLetters.store(name ?? this.topic + DEAD_SUFFIX, { key, value, headers: marked as IHeaders });
  }

  /** A regular expression that matches a topic may match its dead letters too, and would get each event twice. */
  private isDuplicateDeadLetter(pattern: unknown): boolean {
    const isLetter =
      this.ownHeader(GROUP_HEADER) !== undefined && this.topic === this.originalTopic + DEAD_SUFFIX;
    return isLetter && pattern instanceof RegExp && this.originalTopic.search(pattern) >= 0;
  }

  private ownHeader(name: string): string | undefined {
    return headerText(this.raw.headers?.[name]);
  }

  /** A letter that 0.3.0 stored does not name its topic. */
  private get originalTopic(): string {
    return this.ownHeader(TOPIC_HEADER) ?? this.topic.replace(/\.dead$/, '');
  }

  private get topic(): string {
    return this.run.payload.batch.topic;
  }
}
