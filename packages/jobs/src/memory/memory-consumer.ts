import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  type ClaimedJob,
  type JobConsumer,
  runInRootContext,
  type RunResult,
} from '../../../durable/src/internal.js';
import { isClockFaked } from '../../../platform/src/internal.js';
import type { MemoryClaimedJob } from './memory-job.js';

/** Runs the ready jobs of a queue in memory, a limited number at once. It never polls. */
export class MemoryConsumer implements JobConsumer {
  private readonly running = new Set<Promise<void>>();
  private isScheduled = false;
  private isStopped = false;

  constructor(
    private readonly concurrency: number,
    private readonly claimNext: () => MemoryClaimedJob | undefined,
    private readonly run: (job: ClaimedJob) => Promise<RunResult>,
  ) {}

  /** Starts ready jobs soon, outside the async context of whoever made them ready. */
  schedule(): void {
    if (this.isScheduled || this.isStopped) return;
    this.isScheduled = true;
    void runInRootContext(async () => {
      // A long backlog must not starve the event loop. A fake clock, though, gives no turn until it is moved.
      if (!isClockFaked()) await nextTurn();
      this.isScheduled = false;
      this.startReadyJobs();
    });
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    await Promise.all(this.running);
  }

  private startReadyJobs(): void {
    while (!this.isStopped && this.running.size < this.concurrency) {
      const job = this.claimNext();
      if (!job) return;
      const ended = this.run(job).then((result) => {
        job.storeResult(result);
        this.running.delete(ended);
        this.schedule();
      });
      this.running.add(ended);
    }
  }
}
