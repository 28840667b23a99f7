export * from '../../errors/src/index.js';

export { failureContext } from './call/report-failure.js';

export { type CurrentCall, currentCall } from './call/current-call.js';
export { detached } from './context/detached.js';
export { effect } from './call/effect.js';
export { outgoingHeaders } from './propagation/propagation.js';
export type { PropagateOptions } from './propagation/propagate.options.js';
export type { TenantOptions } from './runtime/tenant.options.js';
export type { Dependency } from '../../ledger/src/index.js';
export { currentRequestId } from './context/scope.js';

export type { BulkheadOptions } from './policies/bulkhead/bulkhead.options.js';
export type { CoalesceOptions } from './policies/coalesce/coalesce.options.js';
export type { FailureTest } from './policies/fail-when/fail-when.options.js';
export type { HedgeOptions } from './policies/hedge/hedge.options.js';
export type { FaultOptions } from './policies/chaos/fault.options.js';
export type { CircuitBreakerOptions } from './policies/circuit-breaker/circuit-breaker.options.js';
export type { CircuitHandle, CircuitState } from './policies/circuit-breaker/circuit-handle.js';
export type {
  FallbackCondition,
  FallbackHandler,
  FallbackOptions,
} from './policies/fallback/fallback.options.js';
export type { CircuitNotice, LimitRequest, Rate, SharedLimitDecision, Store } from './fleet/store.js';

export type { RateLimitOptions, RateOptions } from './policies/rate-limit/rate-limit.options.js';
export type { RetryOptions } from './policies/retry/retry.options.js';
export type { Duration } from '../../platform/src/internal.js';
export type { TimeoutOptions } from './policies/timeout/timeout.options.js';

export type { CustomPolicyDefinition, PolicyUse } from './assembly/define-policy.js';
export type { NextAttempt, PolicyCall, PolicyHandler } from './policies/custom/custom.interceptor.js';
export type {
  GuardedFunction,
  GuardedGenerator,
  InlinePolicyOptions,
  RunOptions,
} from './assembly/inline-policy.js';
export type { PolicyOptions } from './assembly/policy.options.js';
export type { ResilienceEvent, ResilienceListener } from './assembly/resilience-event.js';
export type { ResilienceSnapshot } from './assembly/create-runtime.js';
export { customPolicy as definePolicy } from './assembly/define-policy.js';
export type { EffectiveSettings } from './assembly/policy-list.js';
export type { FaultInjector } from './policies/chaos/chaos.js';
export type { Numeric } from '../../options/src/internal.js';
export type { WarningLogger } from './events/warnings.js';
export type { IncidentStore } from './fleet/incident-store.js';
export type { MemberStore, MemberSync, StoredMember } from './fleet/member-store.js';
export type { ClaimResult, RecordClaim, RecordId, RecordState, RecordStore } from './fleet/record-store.js';
