export type { BullJobsOptions } from './bull-jobs.options.js';
