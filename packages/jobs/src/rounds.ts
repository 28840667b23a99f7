import type { Task, TaskFailure } from '../../tools/src/internal.js';
import type { JobsSettings } from './jobs.options.js';
import type { UnitState } from './journal.js';
import type { GaveUp } from './stored-job.js';

type RoundSettings = JobsSettings['retry'];

export function nextTryAt(
  { rounds }: UnitState,
  { retryAfterMs = 0 }: TaskFailure,
  { delay, maxDelay }: RoundSettings,
): number {
  // A little later at random, so that the jobs of one outage do not all return together.
  const backoff = Math.min(maxDelay, delay * 2 ** rounds * (1 + Math.random() / 10));
  return Math.ceil(Date.now() + Math.max(backoff, retryAfterMs));
}

export function reasonToGiveUp(
  { maxTries = Infinity }: Task,
  state: UnitState,
  at: number,
  retry: RoundSettings,
): GaveUp | undefined {
  if (state.rounds + 1 >= maxTries) return 'max-tries';
  return isOutOfTime(state, at, retry) ? 'out-of-time' : undefined;
}

export function isOutOfTime({ since }: UnitState, at: number, retry: RoundSettings): boolean {
  return at - since > retry.for;
}
