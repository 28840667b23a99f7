// Not a re-export: the main entry takes this token from internal.ts, so that it loads no queue.
import { DeadLetters } from './dead-letters.js';

export { DeadLetters };
export type { BullJobsOptions } from '../../bullmq/src/index.js';
export type { DeadLetter, JobsOptions, OutboxOptions } from '../../durable/src/index.js';
export { QueueUnavailableException } from '../../durable/src/index.js';
export { bullJobs } from './bull-jobs.js';
export { memoryJobs, type MemoryJobsOptions } from './memory-jobs.js';
