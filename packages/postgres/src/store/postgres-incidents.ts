import type { IncidentStore } from '../../../core/src/index.js';
import { INCIDENT_BOUNDS } from '../../../core/src/internal.js';
import type { Database } from '../connection/database.js';

const { keepMs, maxRecords } = INCIDENT_BOUNDS;

const SAVE = `with dropped as (
  delete from breakwater.incidents where ctid = any (array(
    select ctid from breakwater.incidents where prefix = $1 and id in (
      select id from breakwater.incidents where prefix = $1 and id <> $2
      order by is_minor, expires_at desc offset ${maxRecords - 1})
    for update skip locked)))
insert into breakwater.incidents values ($1, $2, $3, $4, breakwater.from_now(${keepMs}))
on conflict (prefix, id) do update
set record = excluded.record, is_minor = excluded.is_minor, expires_at = excluded.expires_at`;

const READ = `select record from breakwater.incidents
where prefix = $1 and expires_at >= breakwater.from_now(${keepMs} - $2::float8)`;

export function postgresIncidents(database: Database, prefix: string): IncidentStore {
  return {
    save: (id, record, isMinor) => database.query(SAVE, [prefix, id, record, isMinor]),
    async read(withinMs) {
      const rows = await database.query<{ record: string }>(READ, [prefix, withinMs], { isRepeatable: true });
      return rows.map(({ record }) => record);
    },
  };
}
