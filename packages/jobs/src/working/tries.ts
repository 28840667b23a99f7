import type { Task, TaskFailure } from '../../../tools/src/internal.js';
import type { JobsSettings } from '../options/jobs.options.js';
import type { UnitState } from '../journal/journal.js';
import type { GaveUp } from '../journal/stored-job.js';

type RetrySettings = JobsSettings['retry'];

export function nextTryAt(
  { tries }: UnitState,
  { retryAfterMs = 0 }: TaskFailure,
  { delay, maxDelay }: RetrySettings,
): number {
  // A little later at random, so that the jobs of one outage do not all return together.
  const backoff = Math.min(maxDelay, delay * 2 ** tries * (1 + Math.random() / 10));
  return Math.ceil(Date.now() + Math.max(backoff, retryAfterMs));
}

export function reasonToGiveUp(
  { maxTries = Infinity }: Task,
  state: UnitState,
  at: number,
  retry: RetrySettings,
): GaveUp | undefined {
  if (state.tries + 1 >= maxTries) return 'max-tries';
  return isOutOfTime(state, at, retry) ? 'out-of-time' : undefined;
}

export function isOutOfTime({ since }: UnitState, at: number, retry: RetrySettings): boolean {
  return at - since > retry.for;
}
