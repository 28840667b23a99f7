import { outsideCall } from '../../../core/src/internal.js';
import { toBoundedJson } from '../../../errors/src/internal.js';
import type { ClaimedJob } from '../store/job-store.js';

const MAX_BYTES = 4_096;

/** Stores the latest progress of one job, with one write at a time. */
export class Progress {
  /** Settles when the latest value is stored. Not set if there was none. */
  stored: Promise<unknown> | undefined;
  private unsent: { readonly value: unknown } | undefined;

  constructor(
    private readonly job: ClaimedJob,
    private readonly onError: (error: unknown) => void,
  ) {}

  report(value: unknown): void {
    const isQueued = this.unsent !== undefined;
    this.unsent = { value: toBoundedJson(value, MAX_BYTES).value };
    if (!isQueued)
      this.stored = outsideCall(() =>
        Promise.resolve(this.stored)
          .then(() => this.send())
          .catch(this.onError),
      );
  }

  private send(): Promise<void> {
    const latest = this.unsent!;
    this.unsent = undefined;
    return this.job.saveProgress(latest.value);
  }
}
