import type { SqlQuery } from '../../../durable/src/index.js';
import { rowsOf } from '../../../durable/src/internal.js';
import { ConfigurationError } from '../../../errors/src/index.js';
import { hasSqlState, MISSING_SCHEMA, NO_PRIVILEGE } from '../connection/sql-state.js';
import { OTHER_DATABASE } from '../schema/job-tables.js';

/** The values are text, since that is all that every ORM passes on unchanged. */
export const ADD_JOB = `breakwater.add_job($1, $2, $3, $4, $5, $6::text::float8,
  $7::text::smallint, $8, $9::text::integer, $10::text::smallint, $11::text::boolean, $12)`;
/** Gives a row if the ticket stands for other work. Prisma's `$executeRawUnsafe` tells only how many rows there are. */
const ADD = `select 1 as reused where ${ADD_JOB}`;

/** Adds a job in the app's transaction. Returns whether its ticket stands for other work, if the client's result tells. */
export async function addInTransaction(
  transaction: SqlQuery,
  values: string[],
  server: string,
): Promise<boolean | undefined> {
  try {
    const result: unknown = await transaction(ADD, values);
    const count = typeof result === 'number' ? result : rowsOf(result)?.length;
    return count === undefined ? undefined : count > 0;
  } catch (error) {
    if (hasSqlState(error, [NO_PRIVILEGE])) {
      throw new ConfigurationError(
        "postgresJobs: the transaction's user may not add a job; grant it USAGE on the schema breakwater, " +
          'and SELECT and INSERT on all its tables.',
      );
    }
    if (!hasSqlState(error, [OTHER_DATABASE, MISSING_SCHEMA])) throw error;
    throw new ConfigurationError(
      `postgresJobs: the transaction is on another database than the queue, which is in ${server}; ` +
        "point `connection` at the transaction's database, or give postgresJobs an outbox there.",
    );
  }
}
