import type { DurableQueue } from '../../../durable/src/internal.js';
import { waitAtMost } from '../../../platform/src/internal.js';

const MAX_PER_STATE = 10_000;
const MAX_ASKED_SINGLY = 100;
const QUEUE_TIMEOUT_MS = 1_000;
/** A job that the queue does not know may be in a transaction that has yet to commit. */
const COMMIT_WITHIN_MS = 60_000;

/** What the queue last said, by the ids of its jobs. A job that is in no set has not been asked about. */
export interface JobStates {
  readonly waiting: ReadonlySet<string>;
  readonly dead: ReadonlySet<string>;
  readonly ended: ReadonlySet<string>;
  /** How many jobs wait in the whole queue, or `Infinity` if that is not known. */
  readonly backlog: number;
}

/** Asks the queue which jobs are left. */
export class OpenJobs {
  private latest: JobStates | undefined;
  private reading: Promise<void> | undefined;
  /** Those of the jobs last asked about that are known to have ended. */
  private done = new Set<string>();

  constructor(private readonly queue: DurableQueue | undefined) {}

  /** `jobs` has the time at which each was noted. While the queue is away it gives the last answer, which cannot tell of newer jobs. */
  async read(jobs: ReadonlyMap<string, number>): Promise<JobStates | undefined> {
    if (!this.queue) return undefined;
    const before = this.latest;
    this.reading ??= this.refresh(this.queue.finder, jobs)
      .catch(() => undefined)
      .finally(() => (this.reading = undefined));
    await waitAtMost(QUEUE_TIMEOUT_MS, this.reading);
    return before && this.latest === before ? { ...before, backlog: Infinity } : this.latest;
  }

  private async refresh(finder: DurableQueue['finder'], jobs: ReadonlyMap<string, number>): Promise<void> {
    this.done = new Set([...this.done].filter((id) => jobs.has(id)));
    const open = [...jobs.keys()].filter((id) => !this.done.has(id));
    const lists: string[][] = [];
    for (const state of open.length > 0 ? (['parked', 'delayed', 'ready', 'claimed', 'dead'] as const) : [])
      lists.push(await finder.idsIn(state, MAX_PER_STATE));
    const isComplete = lists.every((list) => list.length < MAX_PER_STATE);
    const dead = new Set(lists.pop());
    const waiting = new Set(lists.flat());

    // A job that changed its state while the lists were read may be in none of them.
    const missing = open.filter((id) => !waiting.has(id) && !dead.has(id)).slice(0, MAX_ASKED_SINGLY);
    const confirm = async (id: string): Promise<void> => {
      const state = await finder.stateOf(id);
      if (state === 'dead') dead.add(id);
      else if (state && state !== 'finished') waiting.add(id);
      else if (state || Date.now() - jobs.get(id)! > COMMIT_WITHIN_MS) this.done.add(id);
    };
    await Promise.all(missing.map(confirm));
    const isGone = (id: string): boolean => isComplete && !waiting.has(id) && !dead.has(id);
    const ended = new Set([...this.done, ...open.filter(isGone)]);
    this.latest = { waiting, dead, ended, backlog: isComplete ? waiting.size : Infinity };
  }
}
