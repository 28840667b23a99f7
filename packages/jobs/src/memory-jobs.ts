import type { Duration, Numeric } from '../../core/src/index.js';
import type { JobsOptions } from '../../durable/src/index.js';
import { createJobs, type Jobs, jobsSettings, jobsShape } from '../../durable/src/internal.js';
import { parseOptions, settingsObject, wholeNumber } from '../../options/src/internal.js';
import { MemoryJobStore } from './memory/memory-job-store.js';

/** What `memoryJobs` accepts. */
export interface MemoryJobsOptions extends JobsOptions {
  /** The most jobs that are kept, finished ones and dead letters included. One more is refused. Default 10,000. */
  readonly maxJobs?: Numeric;
  /** A worker that is silent for this long loses its job. Default: no limit, since it cannot die apart from its queue. */
  readonly lockDuration?: Duration;
}

const optionsSchema = settingsObject({ ...jobsShape, maxJobs: wholeNumber(1) });

/**
 * The job queue in memory, for tests and demos. Each app gets an empty queue of its own, and its jobs end with it.
 *
 * @example
 * ResilienceModule.forRoot({ jobs: memoryJobs() });
 */
export function memoryJobs(options?: MemoryJobsOptions): Jobs {
  const { maxJobs = 10_000, ...given } = parseOptions(optionsSchema, options ?? {}, 'memoryJobs');
  // With a limit, a breakpoint or a jump of a fake clock would pass for the death of the worker.
  const lockDuration = given.lockDuration ?? Infinity;
  const settings = jobsSettings({ ...given, lockDuration }, 'memoryJobs', 'memory');
  return createJobs(settings, () => new MemoryJobStore({ ...settings, maxJobs }));
}
