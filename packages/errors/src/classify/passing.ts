import { RefusalException } from '../exceptions/refusal.exception.js';
import { causeChain } from '../verdict/thrown-value.js';
import { type FullVerdict, isRetryable } from '../verdict/verdict.js';

/** One of our own policies turned the call away, here or further down. */
export function wasRefused(error: unknown): boolean {
  return causeChain(error).some((link) => link instanceof RefusalException);
}

/** Whether a later try may succeed. That retries were spent, here or further down, does not make a failure permanent. */
export function mayPassLater(verdict: FullVerdict, hasSpentRetries: boolean): boolean {
  return isRetryable(verdict) || hasSpentRetries || ['timeout', 'unavailable'].includes(verdict.category);
}
