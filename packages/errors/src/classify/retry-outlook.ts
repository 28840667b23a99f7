import { RefusalException } from '../exceptions/refusal.exception.js';
import { causeChain } from '../verdict/thrown-value.js';
import { type FullVerdict, isRetryable } from '../verdict/verdict.js';
import { isBareServerError, nestStatusOf } from './thrown-by-app.js';

/**
 * What may follow a failure of work that can be run again later, such as a job or an event.
 * - `'transient'`: try again, after a backoff.
 * - `'refused'`: try again. One of our own policies turned the call away, so it cost the dependency nothing.
 * - `'permanent'`: give up, since another try would fail too.
 * - `'in-doubt'`: another try might succeed, but might also do something twice.
 */
export type RetryOutlook = 'transient' | 'refused' | 'permanent' | 'in-doubt';

interface FailedWork {
  readonly error: unknown;
  readonly verdict: FullVerdict;
  /** A retry policy has given up on it, here or further down. That does not make the failure permanent. */
  readonly hasSpentRetries: boolean;
  /** The work is idempotent, or its ledger proves that it did nothing. */
  readonly isSafeToRepeat: boolean;
}

/** Whether another try may pass, for retry policies, jobs and events alike. `undefined` if the error does not say. */
export function isTransient(error: unknown, verdict: FullVerdict): boolean | undefined {
  if (isRetryable(verdict)) return true;
  // A bare 500 from a `catch` block may stand for anything.
  const hidesItsCause = nestStatusOf(error) === 500 && isBareServerError(error);
  return verdict.category === 'unrecognised' || hidesItsCause ? undefined : false;
}

export function retryOutlookOf(failed: FailedWork): RetryOutlook {
  const { error, verdict, hasSpentRetries, isSafeToRepeat } = failed;
  const isRefusal = wasRefused(error);
  // These are not worth a retry at once, but they pass with time.
  const mayPassLater = isRefusal || hasSpentRetries || ['timeout', 'unavailable'].includes(verdict.category);
  const mayPass = mayPassLater || isTransient(error, verdict);
  if (verdict.kind !== 'system' || !mayPass) return 'permanent';
  if (!isSafeToRepeat) return 'in-doubt';
  return isRefusal ? 'refused' : 'transient';
}

/** One of our own policies turned the call away, here or further down. */
export function wasRefused(error: unknown): boolean {
  return causeChain(error).some((link) => link instanceof RefusalException);
}
