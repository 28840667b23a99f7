// What the other packages may use beside the public names. It is no entry, and changes freely.
export {
  buildOperation,
  effectiveSettingsOf,
  isSwitchedOn,
  keepRevised,
  policyNameOf,
} from './assembly/build-operation.js';
export { configureNamed } from './assembly/configure.js';
export { createRuntime, snapshotOf } from './assembly/create-runtime.js';
export { customPolicy } from './assembly/define-policy.js';
export {
  type GuardedFunction,
  type GuardedGenerator,
  inlineSpec,
  runFunction,
} from './assembly/inline-policy.js';
export { type EffectiveSettings, POLICIES } from './assembly/policy-list.js';
export { policySchema, policyShape } from './assembly/policy.options.js';
export type { AppEvent } from './assembly/resilience-event.js';
export { deriveKey, IdempotencyKey, type KeyHistory, type KeyUse } from './effects/keys/idempotency-keys.js';
export { hashPayload } from './effects/keys/payload-hash.js';
export { hazardOfRepeating, isInDoubt, mayHaveWritten } from './effects/ledger/proof.js';
export { Ledger, NO_CALL } from './effects/ledger/ledger.js';
export { Step } from './effects/ledger/step.js';
export {
  HttpRequest,
  isReadMethod,
  REQUEST_LIMITS,
  type RequestLimits,
  wasDeclined,
} from './effects/ledger/http-request.js';
export { wrap } from './effects/watching/wrap.js';
export { judge } from './errors/classify/classify.js';
export { nestStatusOf, transportPayloadOf } from './errors/classify/thrown-by-app.js';
export { brand, STANDS_FOR } from './errors/exceptions/brand.js';
export { withoutStack } from './errors/exceptions/without-stack.js';
export { unwrap, WrapperException } from './errors/exceptions/wrapper.exception.js';
export { FailureLog } from './errors/failure/failure-log.js';
export { HEADER } from './errors/protocols/bad-data.js';
export { recogniseControlFlow } from './errors/protocols/control-flow.js';
export { answerIn, carriesAnswer, frameworkStatusOf, isForGraphqlClient } from './errors/protocols/http.js';
export { BAD_COMMAND } from './errors/verdict/verdicts.js';
export { firstFound } from './errors/verdict/table.js';
export {
  callMethod,
  causeChain,
  isError,
  isObject,
  read,
  readInteger,
  readText,
} from './errors/verdict/thrown-value.js';
export {
  type Category,
  type FullVerdict,
  type Input,
  isRetryable,
  toVerdict,
} from './errors/verdict/verdict.js';
export { type LimitDecision, storeOption } from './fleet/store.js';
export { classifierList } from './options/classifiers.js';
export { nearestName } from './options/nearest-name.js';
export { overlay, parseOptions, preprocess, settingsObject, settingsWith } from './options/parse-options.js';
export { requireVersion } from './options/require-version.js';
export {
  boolean,
  callback,
  duration,
  errorStatus,
  fraction,
  keyPrefix,
  limit,
  name,
  type Numeric,
  option,
  positiveDuration,
  toBoolean,
  toChoice,
  toWholeNumber,
  wholeNumber,
} from './options/values.js';
export { Attempt } from './pipeline/attempt.js';
export { Call } from './pipeline/call.js';
export { runningAttempt } from './pipeline/current-call.js';
export { outsideCall } from './pipeline/detached.js';
export { EventBus } from './pipeline/events.js';
export { Flag } from './pipeline/flag.js';
export { followSignal } from './pipeline/follow-signal.js';
export { alsoAsGenerator } from './pipeline/lazy-generator.js';
export { guardGenerator, isAsyncGeneratorFunction } from './pipeline/generator-work.js';
export type { Interceptor } from './pipeline/interceptor.js';
export { boundedKey } from './pipeline/key-of.js';
export type { ExtraPolicy, OperationSpec } from './pipeline/operation-spec.js';
export { Operation } from './pipeline/operation.js';
export type { AuditedMethod, StageAudit } from './pipeline/policy-definition.js';
export { Revisables, Revision } from './pipeline/revision.js';
export { Runtime } from './pipeline/runtime.js';
export { freeCaller } from './pipeline/waiting.js';
export { nodeGlobal } from './process/node-process.js';
export {
  contextOf,
  currentScope,
  ledgerIfFollowed,
  newScope,
  type Lease,
  type RequestContext,
  runInScope,
  type Scope,
} from './pipeline/scope.js';
export { consumerLeft, failMidway, followAbort, isAsyncIterable } from './pipeline/stream.js';
export { errorClassName, Warnings } from './pipeline/warnings.js';
export type { CallOptions, NextCall, Owner, Work } from './pipeline/work.js';
export { Chaos, type FaultInjector } from './policies/chaos/chaos.js';
export { Breakers } from './policies/circuit-breaker/breakers.js';
export { Deferrals, missingQueue } from './policies/fallback/defer.js';
export {
  type FallbackCondition,
  fallbackMethodsOf,
  toFallbackLongForm,
} from './policies/fallback/fallback.options.js';
export { demandOf, type Metering } from './policies/rate-limit/demand.js';
export { Limit } from './policies/rate-limit/limit.js';
export { LocalLimit } from './policies/rate-limit/local-limit.js';
export {
  type ParsedRateLimit,
  rateOf,
  type RateOptions,
  rateShape,
} from './policies/rate-limit/rate-limit.options.js';
export { Limits } from './policies/rate-limit/rate-limit.policy.js';
export { Retries } from './policies/retry/retries.js';
export { DEFAULT_ATTEMPT_TIMEOUT_MS, type ParsedTimeout } from './policies/timeout/timeout.options.js';
export { LRUCache } from './process/lru-cache.js';
export { processWide } from './process/process-wide.js';
export { now, startTimer } from './time/clock.js';
export { toMilliseconds } from './time/duration.js';
export { waitAtMost } from './time/wait-at-most.js';
