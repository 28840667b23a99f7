import type { JobsOptions } from '../../../durable/src/index.js';
import { createJobs, type Jobs, jobsSettings, jobsShape } from '../../../durable/src/internal.js';
import { boolean, parseOptions, settingsWith } from '../../../options/src/internal.js';
import { Database } from '../connection/database.js';
import { type PostgresOptions, postgresShape } from '../connection/postgres.options.js';
import { PostgresJobStore } from './postgres-job-store.js';

const ENTRY = 'postgresJobs';

/** What `postgresJobs` accepts. */
export interface PostgresJobsOptions extends JobsOptions, PostgresOptions {
  /** Accepts a server that has `fsync` off, as in development. Default `false`. */
  readonly volatile?: boolean;
}

const optionsSchema = settingsWith(postgresShape.needed, {
  ...postgresShape.optional,
  ...jobsShape,
  volatile: boolean,
});

/**
 * A durable queue in PostgreSQL, for `forRoot({ jobs })`. It connects only when an app starts.
 *
 * @example
 * ResilienceModule.forRoot({ jobs: postgresJobs({ connection: 'postgres://db.example/shop', prefix: 'shop' }) });
 */
export function postgresJobs(options: PostgresJobsOptions): Jobs {
  const { connection, prefix, migrate, volatile, ...given } = parseOptions(
    optionsSchema,
    options ?? {},
    ENTRY,
  );
  const settings = { ...jobsSettings(given, ENTRY, prefix), volatile };
  const openDatabase = (): Database => new Database({ connection, migrate }, ENTRY);
  // A missing pg or an unreadable URL is reported now, and not at the first job.
  openDatabase();
  return createJobs(settings, (onError) => new PostgresJobStore(openDatabase(), settings, onError));
}
