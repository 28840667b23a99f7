import { describe } from '@jest/globals';
import { type BullJobsOptions, memoryJobs } from 'nestjs-breakwater/jobs';
import type { Jobs } from 'nestjs-breakwater';
import { jobsAt } from './jobs-app.js';
import { describeOnEachQueue, startQueue } from './queues.js';

type Options = Pick<BullJobsOptions, 'retry' | 'concurrency' | 'maxBytes' | 'outbox'>;

/** Runs one suite in memory, on Redis and on PostgreSQL. `newQueue` gives an empty queue, which tries again after 20 ms. */
export function describeOnEveryQueue(
  title: string,
  tests: (newQueue: (options?: Options) => Promise<Jobs>) => void,
): void {
  const retry = { delay: 20 };
  describe(`in memory, ${title}`, () => {
    tests(async (options) => memoryJobs({ retry, ...options }));
  });
  describeOnEachQueue(title, () =>
    tests(async (options) => jobsAt((await startQueue()).url, { retry, ...options })),
  );
}
