import type { BatchRun } from './batch-run.js';
import type { TopicPartition } from './kafkajs.js';
import { PartitionProgress } from './partition-progress.js';

/** One partition in this process. */
export class Partition implements TopicPartition {
  progress = new PartitionProgress();
  /** The batch that is being handled. There is never a second one. */
  run: BatchRun | undefined;
  /** Left out of fetches. kafkajs's `pause()` is not used: it belongs to the app, and `resume()` can take 5 s to act. */
  isExcluded = false;

  constructor(
    readonly topic: string,
    readonly partition: number,
  ) {}

  /** The partition is left out of one more fetch after its batch has ended, since that fetch may have read the offset too early. */
  skipsFetch(): boolean {
    const wasHeld = this.isExcluded;
    this.isExcluded &&= this.run !== undefined;
    return wasHeld;
  }

  /** The app has moved the offset, and wants what follows handled, even a second time. */
  onSeek(): void {
    this.run?.release();
    this.progress = new PartitionProgress();
  }
}

/** Bounded by the partitions of the server's topics. */
export class Partitions {
  private readonly byName = new Map<string, Partition>();

  get({ topic, partition }: TopicPartition): Partition {
    const name = `${topic}/${partition}`;
    if (!this.byName.has(name)) this.byName.set(name, new Partition(topic, partition));
    return this.byName.get(name)!;
  }

  /** Resolves once each running event has ended, or `limitMs` have passed. */
  async finishRuns(limitMs: number): Promise<void> {
    await Promise.all([...this.byName.values()].map(async ({ run }) => run?.finish(limitMs)));
  }
}
