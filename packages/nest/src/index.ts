export * from '../../core/src/index.js';

export { ResilienceInterceptor } from './module/resilience.interceptor.js';
export { ResilienceModule } from './module/resilience.module.js';
export type { ResilienceModuleAsyncOptions, ResilienceModuleOptions } from './module/resilience.options.js';
export { type ExecuteOptions, ResilienceService } from './module/resilience.service.js';

export type { AuditReport, Finding } from './audit/audit-report.js';
export { METRICS_EXPORTER } from './audit/auditor.js';
export { describeError } from './log/log-entry.js';

export { Bulkhead } from './decorators/bulkhead.decorator.js';
export { Coalesce } from './decorators/coalesce.decorator.js';
export { FailWhen } from './decorators/fail-when.decorator.js';
export { Hedge } from './decorators/hedge.decorator.js';
export { CircuitBreaker } from './decorators/circuit-breaker.decorator.js';
export { definePolicy } from './decorators/define-policy.js';
export { Fallback } from './decorators/fallback.decorator.js';
export { Priority } from './decorators/priority.decorator.js';
export { RateLimit } from './decorators/rate-limit.decorator.js';
export type { RouteLimitOptions } from './routes/route-limit.options.js';
export { Resilient } from './decorators/resilient.decorator.js';
export { Retry } from './decorators/retry.decorator.js';
export { Timeout } from './decorators/timeout.decorator.js';

export { type DeclaredError, type DefinedErrors, defineErrors } from './errors/define-errors.js';
export type { ErrorEnvelope, MessageEnvelope } from './errors/envelope.js';
export type { ErrorFormatter, PublicAnswer } from './errors/http-body.js';
export type { ErrorOptions, ErrorReport } from './errors/error.options.js';
export { STANDARD_ERRORS, type StandardCode } from './errors/standard-answers.js';
export { GlobalExceptionFilter } from './transports/global-exception.filter.js';
export { validationExceptionFactory } from './validation/validation.pipe.js';

export { FleetChannel, type FleetMember, type FleetView } from './fleet/fleet-channel.js';
export { type DeadLetter, DeadLetters } from './queue/dead-letters.js';
export type { Jobs, JobState } from './queue/jobs.js';
export type { AsyncMethodDecorator } from './decorators/declare.js';
export type { PriorityLevel, SheddingOptions } from './routes/shedding.options.js';

export { Consumer } from './decorators/consumer.decorator.js';
export type { ConsumerOptions } from './consumers/consumer.options.js';
export { Idempotent } from './decorators/idempotent.decorator.js';
export type { KeyName } from './idempotency/idempotency-key.js';
export type { IdempotencyOptions, IdempotentOptions } from './idempotency/idempotent.options.js';
export { IDEMPOTENCY_ERRORS } from './idempotency/key-errors.js';
export { type IdempotencyRecord, IdempotencyRecords } from './idempotency/records.js';
