import { LRUCache } from '../../../platform/src/internal.js';
import type { AppServices } from '../steps/app-services.js';
import { stepNameOf } from '../steps/step-runner.js';
import type { Ending, Task } from '../steps/task.js';
import type { StoredJob } from '../store/stored-job.js';

const MAX_TRACKED = 10_000;
const WARN_AFTER_MS = 60_000;

export interface RunningCall {
  readonly stepId: string;
  readonly since: number;
}

/** A compensation shares its step's key, since it must not overtake that step's effect. Two tenants may choose one idempotency key. */
const keyOf = (job: StoredJob, stepId: string): string =>
  `${job.ticket} ${job.idempotencyKey} ${stepNameOf(stepId)}`;

/** The queued calls whose methods are running in this process, including those that a timeout or an abort gave up. */
export class RunningCalls {
  /** With `max`, the cache would wipe that many slots each time that its last call ends. */
  private readonly calls = new LRUCache<string, RunningCall>({
    maxSize: MAX_TRACKED,
    sizeCalculation: () => 1,
  });

  /** The call beside which this step must not start, if there is one. */
  blocking(job: StoredJob, stepId: string): RunningCall | undefined {
    return this.calls.get(keyOf(job, stepId));
  }

  async track(job: StoredJob, stepId: string, invoke: () => Promise<Ending>): Promise<Ending> {
    const key = keyOf(job, stepId);
    this.calls.set(key, { stepId, since: Date.now() });
    const ending = await invoke();
    if (!ending.ok && ending.stillRunning) void ending.stillRunning.then(() => this.calls.delete(key));
    else this.calls.delete(key);
    return ending;
  }
}

/** For a job that waits for an earlier call, which began at `since`. */
export function warnIfLong({ runtime }: AppServices, { name }: Task, since: number): void {
  if (Date.now() - since <= WARN_AFTER_MS) return;
  runtime.warnings.everyMinute(
    'earlier run',
    () =>
      `A job waits to run ${name}, since a call of it that was given up is still running. ` +
      'Pass currentCall().signal to its clients, so that it stops.',
  );
}
