import type { DeferredCalls } from '../../core/src/internal.js';
import type { AppServices, DurableQueue } from '../../durable/src/internal.js';
import { option } from '../../options/src/internal.js';
import { read } from '../../platform/src/internal.js';

/** A queue: `bullJobs()` or `memoryJobs()` from `/jobs`. It holds no connection, so one value may serve several apps. */
export interface Jobs extends DeferredCalls {
  attach(host: AppServices): DurableQueue;
}

export const jobsOption = option(
  'use bullJobs({ connection, prefix }) from nestjs-breakwater/jobs',
  (input) => (typeof read(input, 'attach') === 'function' ? (input as Jobs) : undefined),
);
