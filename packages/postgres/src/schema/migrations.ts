import { FLEET_TABLES } from './fleet-tables.js';
import { JOB_GROUPS } from './job-groups.js';
import { LIMIT_TABLES } from './limit-tables.js';
import { NOTE_TABLES } from './note-tables.js';
import { RECORD_TABLES } from './record-tables.js';
import { STORE_BASICS } from './store-basics.js';
import { JOB_TABLES } from './job-tables.js';

interface Migration {
  /** Statements that may stand in a PL/pgSQL block. They quote a function's body with `$$`. */
  readonly statements: readonly string[];
  /** How many earlier versions of the code still work once it is applied, as they must during a deploy. */
  readonly olderVersionsServed: number;
}

/** The first is version 1. A released migration never changes. */
const MIGRATIONS: readonly Migration[] = [
  {
    statements: [
      // Shared limits, circuits, records and members.
      STORE_BASICS,
      LIMIT_TABLES,
      FLEET_TABLES,
      RECORD_TABLES,
      // The job queue.
      JOB_TABLES,
      JOB_GROUPS,
      // The notes of runOnce.
      NOTE_TABLES,
    ],
    olderVersionsServed: 0,
  },
];

export const SCHEMA_VERSION = MIGRATIONS.length;

/** An arbitrary number, which names the advisory lock that lets one process migrate at a time. */
const MIGRATION_LOCK = 7_093_848_307_657_368;

/** Reads the catalog itself: after a wait for the lock, `to_regclass` may answer from a stale cache. */
export const HAS_VERSION_TABLE =
  "exists (select from pg_catalog.pg_tables where schemaname = 'breakwater' and tablename = 'schema_version')";

const apply = ({ statements, olderVersionsServed }: Migration, index: number): string => `
if (select version from breakwater.schema_version) < ${index + 1} then
${statements.map((sql) => sql.trim()).join('\n\n')}

update breakwater.schema_version set version = ${index + 1}, older_versions_served = ${olderVersionsServed};
end if;`;

/** The SQL that creates the schema `breakwater` or brings it up to date. It is one statement, and safe to run again. */
export const postgresSchema: string = `do $migration$ begin
perform pg_advisory_xact_lock(${MIGRATION_LOCK});

-- "if not exists" would need the right to create a schema even where there is one.
if not exists (select from pg_catalog.pg_namespace where nspname = 'breakwater') then
  create schema breakwater;
end if;
if not ${HAS_VERSION_TABLE} then
  create table breakwater.schema_version (version integer primary key, older_versions_served integer not null);
  insert into breakwater.schema_version values (0, 0);
end if;
${MIGRATIONS.map(apply).join('\n')}
end $migration$;
`;
