import type { BullJobsOptions } from '../../bullmq/src/index.js';
import { BullJobStore, bullSettings } from '../../bullmq/src/internal.js';
import { createJobs, type Jobs } from '../../durable/src/internal.js';

/** A durable queue on BullMQ and Redis, for `forRoot({ jobs })`. It connects only when an app starts. */
export function bullJobs(options: BullJobsOptions): Jobs {
  const settings = bullSettings(options);
  return createJobs(settings, (onError) => new BullJobStore(settings, onError));
}
