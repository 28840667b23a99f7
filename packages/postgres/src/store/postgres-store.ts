import { ConfigurationError, type Store } from '../../../core/src/index.js';
import { parseOptions, settingsWith } from '../../../options/src/internal.js';
import { readText, waitAtMost } from '../../../platform/src/internal.js';
import { Cleaner } from '../connection/cleaner.js';
import { Database } from '../connection/database.js';
import { type PostgresOptions, postgresShape } from '../connection/postgres.options.js';
import { toStoredText } from '../connection/stored-text.js';
import { PostgresNotes } from '../run-once/postgres-notes.js';
import { deleteExpiredRows } from './expired-rows.js';
import { PostgresCircuits } from './postgres-circuits.js';
import { postgresIncidents } from './postgres-incidents.js';
import { postgresLimits } from './postgres-limits.js';
import { postgresMembers } from './postgres-members.js';
import { postgresRecords } from './postgres-records.js';

/** What `postgresStore` accepts. */
export type PostgresStoreOptions = PostgresOptions;

const START_WITHIN_MS = 5_000;

const optionsSchema = settingsWith(postgresShape.needed, postgresShape.optional);

/** Shares rate limits, idempotency records, each process's summary, incidents, and circuits marked `shared`, through PostgreSQL. */
export function postgresStore(options: PostgresStoreOptions): Store {
  const settings = parseOptions(optionsSchema, options ?? {}, 'postgresStore');
  const database = new Database(settings, 'postgresStore');
  // Limits and circuits wait only 100 ms, so they must not queue behind records and jobs, which wait for the disk.
  const dedicated = new Database({ ...settings, isDedicated: true }, 'postgresStore');
  const prefix = toStoredText(settings.prefix);
  const circuits = new PostgresCircuits(dedicated, prefix);
  const notes = new PostgresNotes(database, prefix);
  let cleaner: Cleaner | undefined;

  return {
    name: 'PostgreSQL',
    take: postgresLimits(dedicated, prefix),
    announce: (breaker, notice) => circuits.announce(breaker, notice),
    notices: (breaker) => circuits.notices(breaker),
    records: postgresRecords(database, prefix),
    notes,
    incidents: postgresIncidents(database, prefix),
    members: postgresMembers(dedicated, prefix),

    async start(warn) {
      const report = (error: unknown): void => warn(`postgresStore: ${readText(error, 'message')}`);
      // An outage must not keep the app from starting, but a mistake that waiting will not mend does.
      const ready = dedicated.ready().catch((error: unknown) => {
        if (error instanceof ConfigurationError) throw error;
        report(error);
      });
      await waitAtMost(START_WITHIN_MS, ready);
      cleaner ??= new Cleaner(
        async () => (await deleteExpiredRows(database)) + (await notes.clean()),
        report,
      );
      cleaner.start();
    },

    async close() {
      cleaner?.stop();
      cleaner = undefined;
      await Promise.all([database.close(), dedicated.close()]);
    },
  };
}
