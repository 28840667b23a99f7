import { ConfigurationError } from '../../../errors/src/index.js';
import { HAS_VERSION_TABLE, postgresSchema, SCHEMA_VERSION } from './migrations.js';

type Send = <Row>(sql: string) => Promise<Row[]>;

interface SchemaTarget {
  readonly server: string;
  /** The statements that begin a transaction. */
  readonly begin: string;
  readonly migrate: boolean;
}

interface Installed {
  readonly version: number;
  /** The oldest version of the code that works on it. */
  readonly oldest: number;
}

/** Found at the start, a missing right stops a deploy. Found at its first use, it would fail a request. */
const FORBIDDEN_TABLES = `select distinct relname as name
  from pg_catalog.pg_class, unnest('{select,insert,update,delete}'::text[]) as privilege
  where relnamespace = 'breakwater'::regnamespace and relkind = 'r' and relname <> 'schema_version'
    and not has_table_privilege(oid, privilege) order by 1`;

async function readVersion(send: Send): Promise<Installed> {
  const [table] = await send<{ exists: boolean }>(`select ${HAS_VERSION_TABLE} as "exists"`);
  const [installed] = table?.exists
    ? await send<Installed>(
        'select version, version - older_versions_served as oldest from breakwater.schema_version',
      )
    : [];
  return installed ?? { version: 0, oldest: 0 };
}

/** Migrates the schema if it is older than the code. A current schema takes no lock and needs no right to create. */
export async function prepareSchema(send: Send, { server, begin, migrate }: SchemaTarget): Promise<void> {
  let installed = await readVersion(send);
  if (installed.version < SCHEMA_VERSION && migrate) {
    // One message, so that a process which dies or stalls halfway cannot keep the lock.
    await send(
      `${begin}; set local lock_timeout = '20s'; set local statement_timeout = 0; ${postgresSchema} commit`,
    );
    installed = await readVersion(send);
  }

  const { version, oldest } = installed;
  if (oldest > SCHEMA_VERSION)
    throw new ConfigurationError(
      `The schema breakwater in ${server} has version ${version}, which is too new for this release ` +
        `(version ${SCHEMA_VERSION}); upgrade nestjs-breakwater.`,
    );
  if (version < SCHEMA_VERSION)
    throw new ConfigurationError(
      `The schema breakwater in ${server} ${version === 0 ? 'is missing' : `has version ${version}`}, and this release ` +
        `needs version ${SCHEMA_VERSION}; set migrate: true, or run this SQL, which nestjs-breakwater/postgres ` +
        `exports as postgresSchema:\n\n${postgresSchema}`,
    );

  const forbidden = await send<{ name: string }>(FORBIDDEN_TABLES);
  if (forbidden.length > 0)
    throw new ConfigurationError(
      `${server} does not let this user change ${forbidden.map(({ name }) => `breakwater.${name}`).join(', ')}; ` +
        'grant it SELECT, INSERT, UPDATE and DELETE on all tables in the schema breakwater.',
    );
}
