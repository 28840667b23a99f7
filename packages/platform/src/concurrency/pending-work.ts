import { waitAtMost } from '../time/wait-at-most.js';

/** The work that has begun and not yet settled, for a shutdown to wait for. Whoever adds work bounds its amount. */
export class PendingWork {
  private readonly promises = new Set<Promise<unknown>>();

  get size(): number {
    return this.promises.size;
  }

  add<Result>(work: Promise<Result>): Promise<Result> {
    const remove = (): boolean => this.promises.delete(work);
    this.promises.add(work);
    work.then(remove, remove);
    return work;
  }

  /** Resolves when nothing is pending, including work that was added meanwhile. Never rejects. */
  async settled(): Promise<void> {
    while (this.size > 0) await Promise.allSettled(this.promises);
  }

  /** Waits until nothing is pending, or the time is up. */
  async drain(maxWaitMs: number): Promise<void> {
    if (this.size > 0) await waitAtMost(maxWaitMs, this.settled());
  }
}
