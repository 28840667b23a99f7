import { LRUCache } from '../../../platform/src/internal.js';
import { type Ending, stepOf } from '../../../tools/src/internal.js';
import type { StoredJob } from '../journal/stored-job.js';

const MAX_TRACKED = 10_000;

export interface RunningCall {
  readonly unit: string;
  readonly since: number;
}

/** A compensation shares its step's key, since it must not overtake that step's effect. */
const keyOf = (job: StoredJob, unit: string): string => `${job.idempotencyKey} ${stepOf(unit)}`;

/** The queued calls whose methods are running in this process, including those that a timeout or an abort gave up. */
export class RunningCalls {
  private readonly calls = new LRUCache<string, RunningCall>({ max: MAX_TRACKED });

  /** The call beside which this unit must not start, if there is one. */
  blocking(job: StoredJob, unit: string): RunningCall | undefined {
    return this.calls.get(keyOf(job, unit));
  }

  async track(job: StoredJob, unit: string, invoke: () => Promise<Ending>): Promise<Ending> {
    const key = keyOf(job, unit);
    this.calls.set(key, { unit, since: Date.now() });
    const ending = await invoke();
    if (!ending.ok && ending.stillRunning) void ending.stillRunning.then(() => this.calls.delete(key));
    else this.calls.delete(key);
    return ending;
  }
}
