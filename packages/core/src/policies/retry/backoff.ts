import { inspect } from 'node:util';
import { ProgrammingException, type Verdict } from '../../../../errors/src/index.js';
import { exponentialDelay, toMilliseconds, withJitter } from '../../../../platform/src/internal.js';
import type { RetrySettings } from './retry.options.js';

const MIN_THROTTLED_WAIT_MS = 1_000;

/** The wait after a failed attempt. Only a wait that the dependency asked for can exceed `maxDelay`. */
export function waitAfter(
  attempt: number,
  error: unknown,
  verdict: Verdict,
  settings: RetrySettings,
): number {
  if (verdict.retryAfterMs !== undefined) return verdict.retryAfterMs;

  const { maxDelay, jitter } = settings;
  const plain = plainWait(attempt, error, settings);
  const wait = Math.floor(withJitter(plain, maxDelay, { below: jitter, above: jitter }));
  return verdict.decision === 'RETRY_WITH_DELAY' ? Math.max(wait, MIN_THROTTLED_WAIT_MS) : wait;
}

/** The wait before jitter and the cap. */
export function plainWait(attempt: number, error: unknown, settings: RetrySettings): number {
  const { backoff, delay } = settings;
  if (backoff === 'fixed') return delay;
  if (backoff === 'incremental') return delay + settings.increment * (attempt - 1);
  if (backoff === 'exponential') return exponentialDelay(delay, attempt, settings.multiplier);

  const chosen = backoff(attempt, error);
  const wait = chosen === Infinity ? chosen : toMilliseconds(chosen);
  if (wait !== undefined) return wait;
  throw new ProgrammingException(
    `${settings.place}: backoff returned ${inspect(chosen)}; return milliseconds or a duration such as "2s".`,
    { cause: error },
  );
}
