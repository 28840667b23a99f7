// What the other packages may use beside the public names. It is no entry, and changes freely.
export { auditOperation } from './assembly/audit-operation.js';
export {
  buildOperation,
  effectiveSettingsOf,
  isSwitchedOn,
  keepRevised,
  policyNameOf,
} from './assembly/build-operation.js';
export { configureNamed, configureWritten } from './assembly/configure.js';
export { createRuntime, snapshotOf } from './assembly/create-runtime.js';
export { customPolicy } from './assembly/define-policy.js';
export { inlineSpec, runFunction } from './assembly/inline-policy.js';
export { POLICIES } from './assembly/policy-list.js';
export { policySchema, policyShape } from './assembly/policy.options.js';
export type { AppEvent } from './assembly/resilience-event.js';
export { Attempt, attemptIn } from './call/attempt.js';
export { Call } from './call/call.js';
export { runningAttempt } from './call/current-call.js';
export { DelayedCalls } from './call/delayed-calls.js';
export { FAILS_FAST } from './call/fails-fast.js';
export { type IncidentSignal, IncidentSignals, signalIncident } from './call/incident-signals.js';
export { boundedKey } from './call/key-of.js';
export { keyOfRequest } from './call/root-key.js';
export { isSiblingCall, runAsShutdownOf } from './call/sibling-call.js';
export { freeCaller } from './call/waiting.js';
export type { CallOptions, Owner, Work } from './call/work.js';
export { asyncContext } from './context/async-context.js';
export { outsideCall } from './context/detached.js';
export type { NoteOwner, OwningRecord } from './context/note-owner.js';
export { isSaneRequestId, REQUEST_ID_HEADER, RequestScope, type Sent } from './context/request-scope.js';
export {
  callerIn,
  currentScope,
  hasOpenTransaction,
  kindOf,
  type Lease,
  type RequestContext,
  RequestFollowing,
  RootScope,
  runInScope,
  type Scope,
} from './context/scope.js';
export { EventBus } from './events/event-bus.js';
export { Warnings } from './events/warnings.js';
export { INCIDENT_BOUNDS } from './fleet/incident-store.js';
export type { HasJob, NoteStore } from './fleet/note-store.js';
export type { ExtraPolicy, OperationSpec } from './operation/operation-spec.js';
export { Operation } from './operation/operation.js';
export { Chaos } from './policies/chaos/chaos.js';
export { Breakers } from './policies/circuit-breaker/breakers.js';
export { type DeferredCalls, missingQueue } from './policies/fallback/defer.js';
export { toFallbackLongForm } from './policies/fallback/fallback.options.js';
export { rateShape } from './policies/rate-limit/rate-limit.options.js';
export { type RequestDecision, RequestLimit } from './policies/rate-limit/request-limit.js';
export { Retries } from './policies/retry/retries.js';
export { RetryBudget } from './policies/retry/retry-budget.js';
export { DEFAULT_ATTEMPT_TIMEOUT_MS, type ParsedTimeout } from './policies/timeout/timeout.options.js';
export { hasWritten } from './propagation/callers-deadline.js';
export { Propagation } from './propagation/propagation.js';
export { currentTenant, type Tenant } from './runtime/current-tenant.js';
export { type PolicyState, Runtime } from './runtime/runtime.js';
export { tenantSchema } from './runtime/tenant.options.js';
export { UnawaitedFailures } from './runtime/unawaited-failures.js';
export { guardGenerator, isAsyncGeneratorFunction } from './streams/generator-work.js';
export { alsoAsGenerator } from './streams/lazy-generator.js';
export { consumerLeft, failMidway, streamObserverOf, StreamWork } from './streams/stream.js';
