export { AppException, type AppExceptionOptions } from './errors/exceptions/app.exception.js';
export {
  ApplicationException,
  BusinessException,
  DomainException,
  ValidationException,
} from './errors/exceptions/business.exception.js';
export { ConfigurationError } from './errors/exceptions/configuration-error.js';
export { ProgrammingException } from './errors/exceptions/programming.exception.js';
export {
  BulkheadFullException,
  CircuitOpenException,
  RateLimitedException,
  RefusalException,
} from './errors/exceptions/refusal.exception.js';
export {
  InfrastructureException,
  SystemException,
  type SystemExceptionOptions,
  TimeoutException,
} from './errors/exceptions/system.exception.js';
export { UpstreamException, type UpstreamExceptionOptions } from './errors/exceptions/upstream.exception.js';

export type { Classifier, PartialVerdict } from './errors/classify/classifier.js';
export { classify } from './errors/classify/classify.js';
export type { ErrorMatcher } from './errors/classify/error-matcher.js';
export { type Delivery, type FailureKind, RetryDecision, type Verdict } from './errors/verdict/verdict.js';
export type { FailureContext } from './errors/failure/failure-context.js';
export { failureContext } from './pipeline/report-failure.js';

export { type CurrentCall, currentCall } from './pipeline/current-call.js';
export { detached } from './pipeline/detached.js';
export { effect } from './pipeline/effect.js';
export { currentRequestId } from './pipeline/scope.js';

export type { BulkheadOptions } from './policies/bulkhead/bulkhead.options.js';
export type { CoalesceOptions } from './policies/coalesce/coalesce.options.js';
export type { FailureTest } from './policies/fail-when/fail-when.options.js';
export type { HedgeOptions } from './policies/hedge/hedge.options.js';
export type { FaultOptions } from './policies/chaos/fault.options.js';
export type { CircuitBreakerOptions } from './policies/circuit-breaker/circuit-breaker.options.js';
export type { CircuitHandle, CircuitState } from './policies/circuit-breaker/circuit-handle.js';
export type { FallbackHandler, FallbackOptions } from './policies/fallback/fallback.options.js';
export type { CircuitNotice, LimitRequest, Rate, SharedLimitDecision, Store } from './fleet/store.js';

export type { RateLimitOptions } from './policies/rate-limit/rate-limit.options.js';
export type { RetryOptions } from './policies/retry/retry.options.js';
export type { Duration } from './time/duration.js';
export type { TimeoutOptions } from './policies/timeout/timeout.options.js';

export { createPolicy, type CreatePolicyOptions, type Policy } from './assembly/create-policy.js';
export type { CustomPolicyDefinition, PolicyUse } from './assembly/define-policy.js';
export type { NextAttempt, PolicyCall, PolicyHandler } from './pipeline/custom-policy.js';
export type { InlinePolicyOptions, RunOptions } from './assembly/inline-policy.js';
export type { PolicyOptions } from './assembly/policy.options.js';
export type { ResilienceEvent } from './assembly/resilience-event.js';
export type { ResilienceSnapshot } from './assembly/create-runtime.js';
export { customPolicy as definePolicy } from './assembly/define-policy.js';
