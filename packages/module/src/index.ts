export * from '../../standalone/src/index.js';

export { ResilienceInterceptor } from './resilience.interceptor.js';
export { ResilienceModule } from './resilience.module.js';
export type { ResilienceModuleAsyncOptions, ResilienceModuleOptions } from './resilience.options.js';
export { type ExecuteOptions, ResilienceService } from './resilience.service.js';

export type { AuditReport, Finding } from '../../audit/src/index.js';
export { METRICS_EXPORTER } from '../../audit/src/index.js';
export { describeError } from '../../nest/src/index.js';

export { Bulkhead } from '../../nest/src/index.js';
export { Coalesce } from '../../nest/src/index.js';
export { FailWhen } from '../../nest/src/index.js';
export { Hedge } from '../../nest/src/index.js';
export { CircuitBreaker } from '../../nest/src/index.js';
export { definePolicy } from '../../nest/src/index.js';
export { Fallback } from '../../nest/src/index.js';
export { Priority } from '../../nest/src/index.js';
export { RateLimit } from '../../nest/src/index.js';
export type { RouteLimitOptions } from '../../nest/src/index.js';
export { Resilient } from '../../nest/src/index.js';
export { Retry } from '../../nest/src/index.js';
export { Timeout } from '../../nest/src/index.js';

export { type DeclaredError, type DefinedErrors, defineErrors } from '../../nest/src/index.js';
export type { ErrorEnvelope, MessageEnvelope } from '../../nest/src/index.js';
export type { ErrorFormatter, PublicAnswer } from '../../nest/src/index.js';
export type { ErrorOptions, ErrorReport } from '../../nest/src/index.js';
export { STANDARD_ERRORS, type StandardCode } from '../../nest/src/index.js';
export { GlobalExceptionFilter } from '../../nest/src/index.js';
export { validationExceptionFactory } from '../../nest/src/index.js';

export { FleetChannel, type FleetMember, type FleetView } from '../../fleet/src/index.js';
export type { DeadLetter } from '../../durable/src/index.js';
export { DeadLetters } from '../../jobs/src/internal.js';
export type { Jobs } from '../../jobs/src/internal.js';
export type { JobState } from '../../durable/src/index.js';
export type { AsyncMethodDecorator } from '../../nest/src/index.js';
export type { PriorityLevel, SheddingOptions } from '../../nest/src/index.js';

export { Consumer } from '../../consumers/src/index.js';
export type { ConsumerOptions } from '../../consumers/src/index.js';
export { Idempotent } from '../../idempotency/src/index.js';
export type { KeyName } from '../../idempotency/src/index.js';
export type { IdempotencyOptions, IdempotentOptions } from '../../idempotency/src/index.js';
export { IDEMPOTENCY_ERRORS } from '../../idempotency/src/index.js';
export { type IdempotencyRecord, IdempotencyRecords } from '../../idempotency/src/index.js';
