import type { TopicPartition } from 'kafkajs';
import type { BatchRun } from './batch-run.js';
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
