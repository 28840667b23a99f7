import type { ResilienceSnapshot } from '../../core/src/index.js';
import type { Runtime } from '../../core/src/internal.js';
import type { FailureReporter, ProvidedMethod } from '../../nest/src/internal.js';
import { option } from '../../options/src/internal.js';
import { read } from '../../platform/src/internal.js';
import type { DeadLetters } from './dead-letters.js';

/** A durable queue: `bullJobs()` from `/jobs`. It holds no connection, so one value may serve several apps. */
export interface Jobs {
  attach(host: AppServices): AttachedJobs;
}

/** Where a job has got to. `'waiting'` is for the next try, or for a callback. */
export type JobState = 'queued' | 'running' | 'waiting' | 'succeeded' | 'cancelled' | 'dead';

/** What a queue needs of the app. */
export interface AppServices {
  readonly runtime: Runtime;
  readonly reporter: FailureReporter;
}

/** One app's queue, whose methods are called in this order. */
export interface AttachedJobs {
  readonly deadLetters: DeadLetters;
  readonly outbox?: ResilienceSnapshot['outbox'];
  /** Told of the methods that defer. */
  register(methods: readonly ProvidedMethod[]): void;
  /** Rejects if the app must not start on this store. */
  check(): Promise<void>;
  startWorking(): void | Promise<void>;
  stopWorking(): Promise<void>;
  close(): Promise<void>;
  /** How many jobs have not ended. It may be asked at any time. */
  countBacklog(): Promise<number>;
  jobState(ticket: string): Promise<JobState | undefined>;
  findTickets(start: string): Promise<string[]>;
}

export const jobsOption = option(
  'use bullJobs({ connection, prefix }) from nestjs-breakwater/jobs',
  (input) => (typeof read(input, 'attach') === 'function' ? (input as Jobs) : undefined),
);
