import { read } from '../classify/thrown-value.js';
import { option } from '../options/values.js';
import type { Runtime } from '../runtime/runtime.js';
import type { DeadLetters } from './dead-letters.js';
import type { Performer, WAITING } from './task.js';

export type JobKind = 'method' | 'tool' | 'plan';

export interface JobRequest {
  readonly ticket: string;
  readonly kind: JobKind;
  readonly name: string;
  readonly args: readonly unknown[];
  readonly idempotencyKey: string;
  /** It has just failed, so its first run should wait. */
  readonly isDeferred?: boolean;
}

/** Where a queued call has got to. */
export interface JobStatus<Result = unknown> {
  /** `'waiting'` is for the next try, or for a callback. */
  readonly state: 'queued' | 'running' | 'waiting' | 'succeeded' | 'dead';
  /** As JSON. For a plan it is the plan's result, whose own `status` may be `'failed'`. */
  readonly result?: Result;
  /** What a client may be told of a dead one. */
  readonly error?: { readonly code: string; readonly message: string };
}

export type JobEnding =
  { readonly result: unknown; readonly death?: { readonly error: unknown } } | typeof WAITING;

/** What a stored job names: it runs the job's units through the performer. */
export type JobTarget = (args: readonly unknown[], performer: Performer) => Promise<JobEnding>;

/** What a queue needs of the app. */
export interface JobHost {
  readonly runtime: Runtime;
  /** What a client would be told of the failure. */
  answerTo(error: unknown): { readonly status: number; readonly code: string; readonly message: string };
  /** Logs the failure, and tells `onError`. */
  alert(error: unknown, label: string): void;
}

/** One app's connection to the queue. */
export interface JobQueue {
  readonly deadLetters: DeadLetters;
  submit(request: JobRequest): Promise<void>;
  status(ticket: string): Promise<JobStatus | undefined>;
  /** Says whether this callback was the one that counted. */
  callBack(
    token: string,
    outcome: { readonly result: unknown } | { readonly error: unknown },
  ): Promise<boolean>;
  startWorking(): void;
  stopWorking(): Promise<void>;
  close(): Promise<void>;
}

/** A durable queue: `bullJobs()` from `/jobs`. It holds no connection, so one value may serve several apps. */
export interface Jobs {
  open(host: JobHost): JobQueue;
}

export const jobsOption = option(
  'use bullJobs({ connection, prefix }) from nestjs-breakwater/jobs',
  (input) => (typeof read(input, 'open') === 'function' ? (input as Jobs) : undefined),
);
