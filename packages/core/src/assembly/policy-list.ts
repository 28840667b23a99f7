import type { Named, PolicyDefinition } from '../operation/policy-definition.js';
import type { PoolSettings } from '../policies/bulkhead/bulkhead.options.js';
import { bulkheadPolicy } from '../policies/bulkhead/bulkhead.policy.js';
import { chaosPolicy } from '../policies/chaos/chaos.policy.js';
import type { CircuitSettings } from '../policies/circuit-breaker/circuit-breaker.options.js';
import { circuitBreakerPolicy } from '../policies/circuit-breaker/circuit-breaker.policy.js';
import { coalescePolicy } from '../policies/coalesce/coalesce.policy.js';
import { failWhenPolicy } from '../policies/fail-when/fail-when.policy.js';
import type { FallbackKind } from '../policies/fallback/fallback.options.js';
import { fallbackPolicy } from '../policies/fallback/fallback.policy.js';
import type { HedgeSettings } from '../policies/hedge/hedge.options.js';
import { hedgePolicy } from '../policies/hedge/hedge.policy.js';
import type { RateSettings } from '../policies/rate-limit/rate-limit.options.js';
import { rateLimitPolicy } from '../policies/rate-limit/rate-limit.policy.js';
import type { BudgetSettings } from '../policies/retry/retry-budget.js';
import type { RetrySettings } from '../policies/retry/retry.options.js';
import { retryPolicy } from '../policies/retry/retry.policy.js';
import { timeoutPolicy, totalTimeoutPolicy } from '../policies/timeout/timeout.policy.js';

/** Every built-in policy. The audit shows them in this order; each has its own place in the pipeline. */
export const POLICIES: readonly PolicyDefinition[] = [
  totalTimeoutPolicy,
  timeoutPolicy,
  retryPolicy,
  circuitBreakerPolicy,
  bulkheadPolicy,
  rateLimitPolicy,
  fallbackPolicy,
  hedgePolicy,
  coalescePolicy,
  failWhenPolicy,
  chaosPolicy,
];

/** What an operation really runs with, after every layer of options. Times are in ms, and `Infinity` is no limit. */
export interface EffectiveSettings {
  readonly timeout: { readonly attempt: number; readonly total: number };
  readonly retry?: Named<RetrySettings> & { readonly budget: BudgetSettings; readonly hasRetryOn: boolean };
  readonly circuitBreaker?: Named<CircuitSettings>;
  readonly bulkhead?: Named<PoolSettings>;
  readonly rateLimits: readonly Named<RateSettings>[];
  readonly fallbacks: readonly FallbackKind[];
  readonly hedge?: Named<HedgeSettings>;
  readonly coalesce?: { readonly name: string };
}
