import {
  boolean,
  callback,
  type Numeric,
  type PriorityLevel,
  prioritySchema,
  refined,
  settingsObject,
  wholeNumber,
} from '../../../options/src/internal.js';
import { type JobsOptions, type JobsSettings, jobsShape } from './jobs.options.js';

/** How a tool's jobs are run when it is queued. */
export interface QueueOptions {
  /** The most tries that a job gets. Default: as many as fit in `retry.for`. */
  readonly maxTries?: Numeric;
  /** This tool's waits between tries. Default: the queue's. */
  readonly retry?: JobsOptions['retry'];
  /** Default `'normal'`. The `priority` of `submit` wins over it. */
  readonly priority?: PriorityLevel;
  /** Groups the jobs by their input. Keys take turns, and each tenant has its own. Default: none. */
  readonly key?: (input: never) => string | number;
  /** The jobs that run at once in all processes, per key or else for the tool. Default: 1 per key, and no limit without a key. */
  readonly concurrency?: Numeric;
  /** Runs a key's jobs one at a time, in the order of their submission. Default `false`. */
  readonly ordered?: boolean;
}

const fields = settingsObject({
  maxTries: wholeNumber(1),
  retry: jobsShape.retry,
  priority: prioritySchema,
  key: callback<(input: unknown) => unknown>(),
  concurrency: wholeNumber(1),
  ordered: boolean,
});

export const queueSchema = refined(
  refined(
    fields,
    ({ ordered, key }) => !ordered || key,
    "ordered needs a key, such as key: (event) => event.orderId, or key: () => 'all' for one order",
  ),
  ({ ordered, concurrency = 1 }) => !ordered || concurrency === 1,
  'ordered runs one job of a key at a time, so leave out concurrency',
);

/** The options, parsed. It is written out because the public types lead here, and must not lead to zod's. */
export interface QueueSettings {
  readonly maxTries?: number;
  readonly retry?: Partial<JobsSettings['retry']>;
  readonly priority?: PriorityLevel;
  readonly key?: (input: unknown) => unknown;
  readonly concurrency?: number;
  readonly ordered?: boolean;
}
