import { inspect } from 'node:util';
import { ProgrammingException, type Verdict } from '../../../../errors/src/index.js';
import { toMilliseconds } from '../../../../platform/src/internal.js';
import type { RetrySettings } from './retry.options.js';

const SHORTEST_THROTTLED_WAIT_MS = 1_000;

/** The wait after a failed attempt. Only a wait that the dependency asked for can exceed `maxDelay`. */
export function waitAfter(
  attempt: number,
  error: unknown,
  verdict: Verdict,
  settings: RetrySettings,
): number {
  if (verdict.retryAfterMs !== undefined) return verdict.retryAfterMs;

  const { maxDelay, jitter } = settings;
  const middle = Math.min(plainWait(attempt, error, settings), maxDelay);
  // Narrowing the range, not clipping the draw, keeps callers from bunching at the cap.
  const shortest = middle * (1 - jitter);
  const longest = Math.min(middle * (1 + jitter), maxDelay);
  const wait = Math.floor(shortest + Math.random() * (longest - shortest));
  return verdict.decision === 'RETRY_WITH_DELAY' ? Math.max(wait, SHORTEST_THROTTLED_WAIT_MS) : wait;
}

/** The wait before jitter and the cap. */
export function plainWait(attempt: number, error: unknown, settings: RetrySettings): number {
  const { backoff, delay } = settings;
  if (backoff === 'fixed') return delay;
  if (backoff === 'incremental') return delay + settings.increment * (attempt - 1);
  // Zero times an overflowed factor would be NaN.
  if (backoff === 'exponential') return delay === 0 ? 0 : delay * settings.multiplier ** (attempt - 1);

  const chosen = backoff(attempt, error);
  const wait = chosen === Infinity ? chosen : toMilliseconds(chosen);
  if (wait !== undefined) return wait;
  throw new ProgrammingException(
    `${settings.place}: backoff returned ${inspect(chosen)}; return milliseconds or a duration such as "2s".`,
    { cause: error },
  );
}
