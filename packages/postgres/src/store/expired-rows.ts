import { CLEAN_BATCH } from '../connection/cleaner.js';
import type { Database } from '../connection/database.js';

const TABLES = ['records', 'record_counts', 'limits', 'circuits', 'members', 'messages', 'incidents'];

const deleteFrom = (table: string): string => `${table} as (
  delete from breakwater.${table} where ctid = any (array(
    select ctid from breakwater.${table} where expires_at < now() limit ${CLEAN_BATCH} for update skip locked))
  returning 1)`;

const DELETE_EXPIRED = `with ${TABLES.map(deleteFrom).join(', ')}
select ${TABLES.map((table) => `(select count(*) from ${table})`).join(' + ')} as deleted`;

/** Deletes a batch from each table, for every prefix, so that an app which is gone leaves nothing. */
export async function deleteExpiredRows(database: Database): Promise<number> {
  const [row] = await database.query<{ deleted: number }>(DELETE_EXPIRED);
  return row!.deleted;
}
