import type { DurableQueue } from '../../../durable/src/internal.js';
import { waitAtMost } from '../../../platform/src/internal.js';

const MAX_PER_STATE = 10_000;
const QUEUE_TIMEOUT_MS = 1_000;

/** The ids of the jobs that are not done. */
export interface JobStates {
  readonly waiting: ReadonlySet<string>;
  readonly dead: ReadonlySet<string>;
  /** No list was cut short, so a job that is in neither set is done. */
  readonly isComplete: boolean;
}

/** Asks the queue which jobs are left. */
export class OpenJobs {
  private latest: JobStates | undefined;
  private reading: Promise<void> | undefined;

  constructor(private readonly queue: DurableQueue | undefined) {}

  /** While the queue is away it gives the last answer, which cannot tell of newer jobs. */
  async read(): Promise<JobStates | undefined> {
    const before = this.latest;
    this.reading ??= this.refresh()
      .catch(() => undefined)
      .finally(() => (this.reading = undefined));
    await waitAtMost(QUEUE_TIMEOUT_MS, this.reading);
    return before && this.latest === before ? { ...before, isComplete: false } : this.latest;
  }

  private async refresh(): Promise<void> {
    const lists: string[][] = [];
    // In the order in which a job passes through them, with the delayed ones twice, so that a moving job is still found.
    for (const state of ['parked', 'delayed', 'ready', 'claimed', 'delayed', 'dead'] as const) {
      if (!this.queue) return;
      lists.push(await this.queue.finder.idsIn(state, MAX_PER_STATE));
    }
    const isComplete = lists.every((list) => list.length < MAX_PER_STATE);
    this.latest = { dead: new Set(lists.pop()), waiting: new Set(lists.flat()), isComplete };
  }
}
