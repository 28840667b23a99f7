import { type FullVerdict, isRetryable } from '../verdict/verdict.js';

/** Whether a later try may succeed. That retries were spent, here or further down, does not make a failure permanent. */
export function mayPassLater(verdict: FullVerdict, hasSpentRetries: boolean): boolean {
  return isRetryable(verdict) || hasSpentRetries || ['timeout', 'unavailable'].includes(verdict.category);
}
