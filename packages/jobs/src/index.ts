export { type DeadLetter, DeadLetters } from './dead-letters.js';
export { bullJobs } from './bull-jobs.js';
export type { BullJobsOptions, OutboxOptions } from './options/jobs.options.js';
export { QueueUnavailableException } from './bullmq/queue-unavailable.exception.js';
