export { type DeadLetter, DeadLetters } from '../../nest/src/index.js';
export { bullJobs } from './bull-jobs.js';
export type { BullJobsOptions } from './jobs.options.js';
export { QueueUnavailableException } from './queue-unavailable.exception.js';
