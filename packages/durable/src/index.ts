export type { DeadLetter } from './dead-letters/dead-letter.js';
export type { WaitingJobs } from './queue/waiting-jobs.js';
export type { JobsOptions, OutboxOptions, SqlQuery } from './options/jobs.options.js';
export type { QueueOptions } from './options/queue.options.js';
export type { Plan, PlanResult, StepResult, ToolSignatures } from './plans/plan.js';
export type { JobState, JobStatus } from './queue/job-status.js';
export { QueueUnavailableException } from './store/queue-unavailable.exception.js';
export type { JobSummary } from './queue/job-summary.js';
