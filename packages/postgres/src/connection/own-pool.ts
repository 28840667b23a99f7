import type { Client, ClientConfig, Pool, PoolClient, PoolConfig } from 'pg';
import { ConfigurationError } from '../../../errors/src/index.js';
import { formatAddress, PendingWork, readText, waitAtMost } from '../../../platform/src/internal.js';
import type { PgDriver } from './load-pg.cjs';
import { OwnConnection } from './own-connection.js';
import { explain, PostgresUnavailableError } from './postgres-errors.js';

const DEFAULT_SIZE = 5;
const CONNECT_TIMEOUT_MS = 10_000;
const IDLE_TIMEOUT_MS = 10_000;
const DEDICATED_IDLE_TIMEOUT_MS = 600_000;
const MAX_WAITING = 10_000;
const CLOSE_WITHIN_MS = 1_000;

const toBoolean = (text: string): boolean => text === 't';
/** By type id: boolean, the five kinds of number, json and jsonb. The app may have changed pg's global parsers. */
const PARSERS = new Map<number, (text: string) => unknown>([
  [16, toBoolean],
  ...[20, 21, 23, 701, 1700].map((id) => [id, Number] as const),
  ...[114, 3802].map((id) => [id, JSON.parse] as const),
]);

export interface PoolOptions {
  readonly connection: string | object;
  /** One connection that stays open, for quick statements whose callers cannot wait for a slow one or a handshake. */
  readonly isDedicated?: boolean | undefined;
}

function configOf({ connection, isDedicated }: PoolOptions): PoolConfig {
  const given: PoolConfig = typeof connection === 'string' ? { connectionString: connection } : connection;
  return {
    ...given,
    // A pool's own `options` hide the password from a spread.
    password: given.password,
    fallback_application_name: 'breakwater',
    max: isDedicated ? 1 : (given.max ?? DEFAULT_SIZE),
    min: 0,
    keepAlive: true,
    allowExitOnIdle: true,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    idleTimeoutMillis: isDedicated ? DEDICATED_IDLE_TIMEOUT_MS : IDLE_TIMEOUT_MS,
    types: { getTypeParser: (id: number) => PARSERS.get(id) ?? String } as ClientConfig['types'],
  };
}

/** A small pool that opens at its first use, and again after it was closed. Every wait in it has a limit. */
export class OwnPool {
  /** Names the server in messages. */
  readonly server: string;
  private readonly config: PoolConfig;
  private readonly connections = new WeakMap<PoolClient, OwnConnection>();
  private open:
    { readonly pool: Pool; readonly work: PendingWork; readonly busy: Set<OwnConnection> } | undefined;

  constructor(
    private readonly pg: PgDriver,
    options: PoolOptions,
  ) {
    this.config = configOf(options);
    try {
      const { host, port, database } = this.createClient();
      this.server = `PostgreSQL at ${formatAddress(host, port)}/${database}`;
    } catch (error) {
      throw new ConfigurationError(
        `pg cannot read \`connection\` (${readText(error, 'message')}); use a URL such as ` +
          '"postgres://user:password@host:5432/database", with special characters in the password percent-encoded.',
      );
    }
  }

  /** A client with our settings that is no part of the pool, and is not yet connected. */
  createClient(): Client {
    return new this.pg.Client(this.config);
  }

  /** Lends a connection to `work`. After any failure it is closed, since it may be inside a transaction. */
  use<Result>(work: (connection: OwnConnection) => Promise<Result>): Promise<Result> {
    this.open ??= {
      // The pool drops an idle connection that fails, and the next statement opens another.
      pool: new this.pg.Pool(this.config).on('error', () => undefined),
      work: new PendingWork(),
      busy: new Set(),
    };
    return this.open.work.add(this.lend(this.open.pool, this.open.busy, work));
  }

  /** Waits a second for running statements. Slower ones are not cut, but no longer keep the process alive. */
  async close(): Promise<void> {
    if (!this.open) return;
    const { pool, work, busy } = this.open;
    this.open = undefined;
    const ended = work.settled().then(() => pool.end());
    await waitAtMost(CLOSE_WITHIN_MS, ended);
    for (const connection of busy) connection.unref();
  }

  private async lend<Result>(
    pool: Pool,
    busy: Set<OwnConnection>,
    work: (connection: OwnConnection) => Promise<Result>,
  ): Promise<Result> {
    if (pool.waitingCount >= MAX_WAITING)
      throw new PostgresUnavailableError(`${MAX_WAITING} statements are waiting for ${this.server}.`, false);
    const client = await pool.connect().catch((error: unknown) => {
      throw explain(error, this.server, false);
    });
    const connection = this.connections.get(client) ?? new OwnConnection(client as Client);
    this.connections.set(client, connection);
    busy.add(connection);
    let wasSent = false;
    try {
      await connection.checkSettings(this.server);
      wasSent = true;
      const result = await work(connection);
      client.release();
      return result;
    } catch (error) {
      client.release(true);
      throw explain(error, this.server, wasSent);
    } finally {
      busy.delete(connection);
    }
  }
}
