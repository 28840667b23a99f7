import type { MemberStore, MemberSync, StoredMember } from '../../../core/src/index.js';
import type { Database } from '../connection/database.js';
import { fromStoredText, toStoredText } from '../connection/stored-text.js';
import { KEEP_MEMBERS_MS } from '../schema/fleet-tables.js';

const MAX_MEMBERS = 200;

const SYNC = `with clock as (select floor(breakwater.clock_ms()) as ms),
reported as (
  insert into breakwater.members select $1::text, $2::text, $3::text, ms, breakwater.from_now(${KEEP_MEMBERS_MS})
  from clock where $3 is not null
  on conflict (prefix, id) do update
  set report = excluded.report, reported_at = excluded.reported_at, expires_at = excluded.expires_at)
select (select ms from clock) as now, coalesce(max(id), $4::bigint, 0)::text as cursor,
  coalesce(json_agg(message order by id) filter (where $4 is not null), '[]') as messages
from breakwater.messages where prefix = $1 and id > coalesce($4, 0)`;

const READ = `select id, reported_at as "reportedAt", floor(breakwater.clock_ms()) - reported_at as "ageMs",
  case when reported_at >= $2 then report end as report
from breakwater.members where prefix = $1 and expires_at > now() order by reported_at desc limit ${MAX_MEMBERS}`;

export function postgresMembers(database: Database, prefix: string): MemberStore {
  return {
    async sync(id, report, cursor) {
      const [sync] = await database.query<MemberSync>(SYNC, [prefix, id, report, cursor]);
      return { ...sync!, messages: sync!.messages.map(fromStoredText) };
    },
    async read(since) {
      const rows = await database.query<StoredMember>(READ, [prefix, since], { isRepeatable: true });
      return rows.map((row) => ({ ...row, report: row.report ?? undefined }));
    },
    async send(message, notAfter) {
      const sql = 'select where breakwater.send_message($1, $2, $3)';
      return (await database.query(sql, [prefix, toStoredText(message), notAfter])).length > 0;
    },
    leave: (id) =>
      database.query('delete from breakwater.members where prefix = $1 and id = $2', [prefix, id]),
  };
}
