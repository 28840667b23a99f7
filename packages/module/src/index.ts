export * from '../../standalone/src/index.js';
export * from '../../nest/src/index.js';
// Both entries above have this name. Nest's form also makes a decorator.
export { definePolicy } from '../../nest/src/index.js';

export * from '../../audit/src/index.js';
export * from '../../consumers/src/index.js';
export * from '../../fleet/src/index.js';
export * from '../../idempotency/src/index.js';
export * from '../../protection/src/index.js';
export type { DeadLetter, JobState, JobSummary, WaitingJobs } from '../../durable/src/index.js';
export type { Incident, Leftover } from '../../incidents/src/index.js';
export { DeadLetters, type Jobs } from '../../jobs/src/internal.js';

export { ResilienceModule } from './resilience.module.js';
export type { ResilienceModuleAsyncOptions, ResilienceModuleOptions } from './resilience.options.js';
export { type ExecuteOptions, ResilienceService } from './resilience.service.js';
export type { AsJson, RunOnceOptions } from './run-once.types.js';
