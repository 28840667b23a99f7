import type { Task, TaskFailure } from '../../../tools/src/internal.js';
import type { JobsSettings } from '../options/jobs.options.js';
import type { GaveUp } from '../journal/stored-job.js';
import type { UnitState } from '../journal/unit-state.js';

type RetrySettings = JobsSettings['retry'];

export function nextTryAt(
  { tries, since }: UnitState,
  { retryAfterMs = 0, isRefused }: TaskFailure,
  { delay, maxDelay }: RetrySettings,
): number {
  const doubled = delay * 2 ** tries;
  // Later at random, so that the jobs of one outage do not all return together. Refused jobs spread widely and
  // slow down gently, since a rate limit lets only a few of them through at a time.
  const backoff = isRefused
    ? Math.max(doubled, (Date.now() - since) / 8) * (1 + Math.random())
    : doubled * (1 + Math.random() / 10);
  return Math.ceil(Date.now() + Math.max(Math.min(maxDelay, backoff), retryAfterMs));
}

/** When to look again at a job that has been unable to start since then. */
export function nextCheckAt(since: number, { delay }: RetrySettings): number {
  return Math.ceil(Date.now() + Math.max(delay, (Date.now() - since) / 20));
}

export function reasonToGiveUp(
  { maxTries = Infinity }: Task,
  state: UnitState,
  { isRefused }: TaskFailure,
  at: number,
  retry: RetrySettings,
): GaveUp | undefined {
  if (!isRefused && state.tries + 1 >= maxTries) return 'max-tries';
  return isOutOfTime(state, at, retry) ? 'out-of-time' : undefined;
}

/** Whether a unit that an earlier run left unfinished may be tried again, or wait for its callback. */
export function mayGoOn(task: Task, state: UnitState, retry: RetrySettings): boolean {
  // A deploy may have changed `idempotent`, and a repeat is safe only if both runs are.
  const isRepeatable = task.idempotent && state.idempotent !== false;
  if (state.openRun) return isRepeatable && !isOutOfTime(state, Date.now(), retry);
  return isRepeatable || !state.wasInDoubt || state.callbackDueAt !== undefined;
}

export function isOutOfTime({ since }: Pick<UnitState, 'since'>, at: number, retry: RetrySettings): boolean {
  return at - since > retry.for;
}
