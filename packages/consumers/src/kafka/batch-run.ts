import type { Consumer, EachBatchPayload, KafkaMessage as RawMessage, PartitionOffset } from 'kafkajs';
import { Flag, now, waitAtMost } from '../../../platform/src/internal.js';
import { succeeds } from '../broker/broker-adapter.js';
import type { HeaderChanges } from '../broker/headers.js';
import { interruptibleSleep } from '../broker/interruptible-sleep.js';
import type { PartitionProgress } from './partition-progress.js';
import type { Partition } from './partition.js';

const HEARTBEAT_MS = 1_000;
const POLL_MS = 100;
/** How long one event may keep the other partitions waiting. */
const SLOW_EVENT_MS = 1_000;

/** How one delivery ended. `'plain'` had no `@Consumer`. After `'postponed'`, the wait is over and it is delivered again. */
export type Outcome = 'plain' | 'settled' | 'postponed' | 'returned';

export interface BatchHost {
  readonly consumer: Consumer;
  readonly autoCommit: boolean;
  /** Raised when the server begins to close. */
  readonly stopping: Flag;
  /** When a batch last moved to the background. */
  detachedAt: number;
  deliver(message: RawMessage, run: BatchRun): Promise<Outcome>;
}

/**
 * Handles one batch of one partition, in order. kafkajs fetches nothing until `eachBatch` returns, so a batch whose
 * event waits or is slow is detached: its partition is left out of fetches, and it goes on in the background.
 */
export class BatchRun {
  readonly progress: PartitionProgress;
  private readonly interrupted = new Flag();
  /** The partition may be another member's now, so this one must not commit its offsets. */
  private isReleased = false;
  private isDetached = false;
  private ended: Promise<void> = Promise.resolve();
  private returnToKafkajs = (): void => undefined;
  private eventStartedAt = now();
  private slowEventMs = SLOW_EVENT_MS;
  private timers: NodeJS.Timeout[] | undefined;

  constructor(
    readonly payload: EachBatchPayload,
    private readonly partition: Partition,
    private readonly host: BatchHost,
  ) {
    this.progress = partition.progress;
    // An outage hits many partitions at once, and each would otherwise block the rest for a second.
    if (now() - host.detachedAt < POLL_MS) this.slowEventMs = POLL_MS;
  }

  /** Resolves when the batch has ended or is detached. Later errors only end it, and the rest is fetched again. */
  start(): Promise<void> {
    this.partition.run = this;
    return new Promise((resolve, reject) => {
      this.returnToKafkajs = resolve;
      this.ended = this.handleMessages()
        .finally(() => this.end())
        .then(resolve, reject);
    });
  }

  /** Called for each event of a `@Consumer`. A batch that has none is handled just as kafkajs would. */
  startMonitoring(): void {
    this.timers ??= [
      // kafkajs sends no heartbeat while a handler runs, and the group would give the event to another member.
      setInterval(() => void this.payload.heartbeat().catch(() => undefined), HEARTBEAT_MS).unref(),
      setInterval(() => now() - this.eventStartedAt >= this.slowEventMs && this.detach(), POLL_MS).unref(),
    ];
  }

  /** Commits the progress of an event that is not settled. If that fails, this process still remembers it. */
  async saveProgress(message: RawMessage, headers: HeaderChanges): Promise<void> {
    this.progress.markWaiting(message, headers);
    await succeeds(this.commit([{ partition: this.partition.partition, offset: message.offset }]));
  }

  /** Waits in the background. A rebalance or the server's closing ends the wait early. */
  wait(ms: number): Promise<void> {
    const flags = [this.interrupted, this.host.stopping];
    if (!flags.some(({ raised }) => raised)) this.detach();
    return interruptibleSleep(ms, flags);
  }

  /** Lets the running event end, and begins no other. An event that has once outlasted the limit is not awaited again. */
  async finish(limitMs: number): Promise<void> {
    if (!this.timers || this.isReleased) return;
    this.interrupted.raise();
    await waitAtMost(limitMs, this.ended);
    this.release();
  }

  release(): void {
    this.isReleased = true;
    this.interrupted.raise();
    this.timers?.forEach(clearInterval);
  }

  private async handleMessages(): Promise<void> {
    const { payload, progress, host } = this;
    const { messages } = payload.batch;
    for (let index = 0; index < messages.length && this.mayContinue;) {
      const message = messages[index]!;
      this.eventStartedAt = now();
      const wasSettled = progress.hasSettled(message);
      const outcome = wasSettled ? 'settled' : await host.deliver(message, this);
      if (outcome === 'settled' && !wasSettled) progress.markSettled(message);
      if (this.isReleased || outcome === 'returned') return;
      if (outcome !== 'postponed') {
        payload.resolveOffset(message.offset);
        index += 1;
      }
      // kafkajs commits when `eachBatch` returns, which for a detached batch is past.
      if (outcome === 'settled' && (this.isDetached || !host.autoCommit)) await this.commitResolved();
      await payload.heartbeat();
      if (host.autoCommit) await payload.commitOffsetsIfNecessary();
      if (this.isPausedByApp) return;
    }
  }

  private get mayContinue(): boolean {
    const { payload, host } = this;
    if (this.timers && host.stopping.raised) return false;
    return !this.interrupted.raised && payload.isRunning() && !payload.isStale();
  }

  private get isPausedByApp(): boolean {
    const { topic, partition } = this.partition;
    return this.host.consumer
      .paused()
      .some((each) => each.topic === topic && each.partitions.includes(partition));
  }

  private detach(): void {
    if (this.isDetached) return;
    this.isDetached = this.partition.isExcluded = true;
    this.host.detachedAt = now();
    this.returnToKafkajs();
  }

  private end(): void {
    this.timers?.forEach(clearInterval);
    this.partition.run = undefined;
  }

  /** Commits this partition alone: with `autoCommit: false`, the others' offsets are the app's. */
  private commitResolved(): Promise<void> {
    const { topic, partition } = this.partition;
    const uncommitted = this.payload.uncommittedOffsets().topics.find((each) => each.topic === topic);
    return this.commit(uncommitted?.partitions.filter((each) => Number(each.partition) === partition) ?? []);
  }

  private async commit(partitions: PartitionOffset[]): Promise<void> {
    if (this.isReleased || partitions.length === 0) return;
    await this.payload.commitOffsetsIfNecessary({ topics: [{ topic: this.partition.topic, partitions }] });
  }
}
