import type { JobStore } from '../store/job-store.js';
import { type ParkedCounts, placementOf } from '../store/placement.js';
import type { StoredJob } from '../store/stored-job.js';

/** How many jobs wait, in all processes together, by what they wait for. */
export interface WaitingJobs {
  /** A free worker. */
  readonly worker: number;
  /** Their start, their next try, their turn under a rate limit, or a callback. */
  readonly time: number;
  /** Other jobs of their key. */
  readonly key: number;
  /** The `concurrency` of a tool that has no key. */
  readonly limit: number;
  /** A dead letter before them in an ordered key. */
  readonly 'dead-letter': number;
}

export async function countWaiting(store: JobStore): Promise<WaitingJobs> {
  const [ready, time, parked] = await Promise.all([
    store.count(['ready']),
    store.count(['delayed']),
    store.countParked(),
  ]);
  return { ...parked, worker: ready + parked.worker, time };
}

export async function whyParked(store: JobStore, job: StoredJob): Promise<keyof ParkedCounts> {
  const { group } = placementOf(job);
  if (group?.isOrdered && (await store.hasDeadHolder(group))) return 'dead-letter';
  return job.key === undefined ? 'limit' : 'key';
}
