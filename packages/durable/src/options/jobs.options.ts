import type * as z from 'zod/mini';
import {
  boolean,
  callback,
  duration,
  type Numeric,
  option,
  positiveDuration,
  settingsObject,
  settingsWith,
  toChoice,
  wholeNumber,
} from '../../../options/src/internal.js';
import type { Duration } from '../../../platform/src/internal.js';

/** Runs one SQL statement with these values for its placeholders. */
export type SqlQuery = (sql: string, values: string[]) => unknown;

/** What every queue accepts. */
export interface JobsOptions {
  /** `false` makes this process only submit, and leaves the work to others. Default `true`. */
  readonly worker?: boolean;
  /** The jobs that this process runs at once. Default 10. */
  readonly concurrency?: Numeric;
  /** The wait before a job is tried again starts at `delay` (1 s) and doubles up to `maxDelay` (5 min), `for` a day. */
  readonly retry?: { readonly delay?: Duration; readonly maxDelay?: Duration; readonly for?: Duration };
  /** How long a finished job's status is kept. Dead letters are kept for good. Default `'1d'`. */
  readonly keepFinishedFor?: Duration;
  /** The largest input, and the largest result, as JSON. Default 262,144. */
  readonly maxBytes?: Numeric;
  /** A worker that is silent for this long is taken to have died. Default `'30s'`. */
  readonly lockDuration?: Duration;
  /** How long running jobs may go on at shutdown, before their signals abort. Default `'35s'`. */
  readonly drainFor?: Duration;
  /** Lets `submit` take a `transaction` on a database that does not hold the queue. Default: none. */
  readonly outbox?: OutboxOptions;
}

/** The table in which a job waits until its transaction has committed. */
export interface OutboxOptions {
  readonly dialect: 'postgres' | 'mysql';
  /** Runs a statement outside any transaction, and gives its rows. */
  readonly query: SqlQuery;
  /** The table is made if it is missing. Default `'breakwater_outbox'`. */
  readonly table?: string;
}

const DIALECTS: Readonly<Record<string, OutboxOptions['dialect']>> = {
  postgres: 'postgres',
  postgresql: 'postgres',
  mysql: 'mysql',
  mariadb: 'mysql',
};

export const jobsShape = {
  worker: boolean,
  concurrency: wholeNumber(1),
  retry: settingsObject({ delay: positiveDuration, maxDelay: positiveDuration, for: positiveDuration }),
  keepFinishedFor: positiveDuration,
  maxBytes: wholeNumber(1),
  lockDuration: positiveDuration,
  drainFor: duration,
  outbox: settingsWith(
    {
      dialect: option(
        'use "postgres" or "mysql"',
        (input) => DIALECTS[toChoice(input, Object.keys(DIALECTS)) ?? ''],
      ),
      query: callback<SqlQuery>(),
    },
    {
      table: option('use letters, digits and _, with a schema and a dot before them if need be', (input) =>
        typeof input === 'string' && /^([a-z_]\w*\.)?[a-z_]\w*$/i.test(input.trim())
          ? input.trim()
          : undefined,
      ),
    },
  ),
};

export type ParsedJobsOptions = Partial<z.output<z.ZodMiniObject<typeof jobsShape>>>;

const DAY_MS = 86_400_000;

/** The options, parsed and with their defaults. */
export interface JobsSettings {
  /** The function that made the queue, such as `bullJobs`, for error messages. */
  readonly entry: string;
  /** Keeps the queue's rows apart in an outbox table that others share. */
  readonly queueName: string;
  readonly worker: boolean;
  readonly concurrency: number;
  readonly retry: { readonly delay: number; readonly maxDelay: number; readonly for: number };
  readonly keepFinishedFor: number;
  readonly maxBytes: number;
  readonly lockDuration: number;
  readonly drainFor: number;
  readonly outbox: OutboxOptions | undefined;
}

export function jobsSettings(given: ParsedJobsOptions, entry: string, queueName: string): JobsSettings {
  const { retry = {} } = given;
  const { delay = 1_000, maxDelay = Math.max(300_000, delay) } = retry;
  return {
    entry,
    queueName,
    worker: given.worker ?? true,
    concurrency: given.concurrency ?? 10,
    retry: { delay, maxDelay, for: retry.for ?? DAY_MS },
    keepFinishedFor: given.keepFinishedFor ?? DAY_MS,
    maxBytes: given.maxBytes ?? 262_144,
    lockDuration: Math.ceil(given.lockDuration ?? 30_000),
    // Enough for a call of 30 s, and a moment to record how it ended.
    drainFor: given.drainFor ?? 35_000,
    outbox: given.outbox,
  };
}
