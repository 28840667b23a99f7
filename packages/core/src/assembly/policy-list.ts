import type { PolicyDefinition } from '../operation/policy-definition.js';
import {
  type BulkheadEvent,
  bulkheadPolicy,
  type BulkheadSnapshot,
  type EffectiveBulkhead,
} from '../policies/bulkhead/bulkhead.policy.js';
import type { ChaosSnapshot } from '../policies/chaos/chaos.js';
import { chaosPolicy } from '../policies/chaos/chaos.policy.js';
import type { CircuitEvent } from '../policies/circuit-breaker/breaker.js';
import type { BreakerSnapshot } from '../policies/circuit-breaker/breakers.js';
import {
  circuitBreakerPolicy,
  type EffectiveCircuitBreaker,
} from '../policies/circuit-breaker/circuit-breaker.policy.js';
import type { CoalesceEvent } from '../policies/coalesce/coalesce.interceptor.js';
import { coalescePolicy, type EffectiveCoalesce } from '../policies/coalesce/coalesce.policy.js';
import { failWhenPolicy } from '../policies/fail-when/fail-when.policy.js';
import type { FallbackEvent } from '../policies/fallback/fallback.interceptor.js';
import { type EffectiveFallbacks, fallbackPolicy } from '../policies/fallback/fallback.policy.js';
import type { HedgeEvent } from '../policies/hedge/hedge.interceptor.js';
import { type EffectiveHedge, hedgePolicy } from '../policies/hedge/hedge.policy.js';
import {
  type EffectiveRateLimits,
  type RateLimitEvent,
  rateLimitPolicy,
  type RateLimitSnapshot,
} from '../policies/rate-limit/rate-limit.policy.js';
import type { RetrySnapshot } from '../policies/retry/retries.js';
import type { RetryEvent } from '../policies/retry/retry.events.js';
import { type EffectiveRetry, retryPolicy } from '../policies/retry/retry.policy.js';
import type { TimeoutEvent } from '../policies/timeout/timeout.interceptor.js';
import {
  type EffectiveTimeout,
  timeoutPolicy,
  totalTimeoutPolicy,
} from '../policies/timeout/timeout.policy.js';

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
export type EffectiveSettings = EffectiveTimeout &
  EffectiveRetry &
  EffectiveCircuitBreaker &
  EffectiveBulkhead &
  EffectiveRateLimits &
  EffectiveFallbacks &
  EffectiveHedge &
  EffectiveCoalesce;

export type PolicySnapshots = RetrySnapshot &
  BreakerSnapshot &
  BulkheadSnapshot &
  RateLimitSnapshot &
  ChaosSnapshot;

export type PolicyEvent =
  | TimeoutEvent
  | RetryEvent
  | CircuitEvent
  | BulkheadEvent
  | RateLimitEvent
  | FallbackEvent
  | HedgeEvent
  | CoalesceEvent;
