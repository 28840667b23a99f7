export { AppException, type AppExceptionOptions } from './exceptions/app.exception.js';
export {
  ApplicationException,
  BusinessException,
  DomainException,
  ValidationException,
} from './exceptions/business.exception.js';
export { ProgrammingException } from './exceptions/programming.exception.js';
export {
  BulkheadFullException,
  CircuitOpenException,
  RateLimitedException,
} from './exceptions/refusal.exception.js';
export {
  InfrastructureException,
  SystemException,
  type SystemExceptionOptions,
  TimeoutException,
} from './exceptions/system.exception.js';
export { UpstreamException, type UpstreamExceptionOptions } from './exceptions/upstream.exception.js';

export type { Classification, Classifier } from './classify/classifier.js';
export { classify } from './classify/classify.js';
export type { ErrorMatcher } from './classify/error-matcher.js';
export { type Delivery, type FailureKind, RetryDecision, type Verdict } from './classify/verdict.js';
export { type FailureContext, failureContext } from './failure/failure-context.js';

export { type CurrentCall, currentCall } from './context/current-call.js';
export { detached } from './context/detached.js';
export { currentRequestId } from './context/scope.js';

export type { BulkheadOptions } from './bulkhead/bulkhead.options.js';
export type { FaultOptions } from './chaos/fault.options.js';
export type { CircuitBreakerOptions } from './circuit-breaker/circuit-breaker.options.js';
export type { CircuitHandle, CircuitState } from './circuit-breaker/circuit-handle.js';
export type { FallbackHandler, FallbackOptions } from './fallback/fallback.options.js';
export type { Store } from './fleet/store.js';
export { type DeadLetter, DeadLetters } from './jobs/dead-letters.js';
export type { Jobs } from './jobs/jobs.js';
export type { RateLimitOptions } from './rate-limit/rate-limit.options.js';
export type { RetryOptions } from './retry/retry.options.js';
export type { Duration } from './time/duration.js';
export type { TimeoutOptions } from './timeout/timeout.options.js';

export { createPolicy, type CreatePolicyOptions, type Policy } from './policy/create-policy.js';
export type { InlinePolicyOptions } from './policy/inline-policy.js';
export type { PolicyOptions } from './policy/policy.options.js';
export type { ResilienceEvent } from './runtime/events.js';
export type { ResilienceSnapshot } from './runtime/runtime.js';
