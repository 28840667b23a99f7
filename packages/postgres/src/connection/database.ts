import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from 'pg';
import { outsideCall, runInScope } from '../../../core/src/internal.js';
import { exponentialDelay, now } from '../../../platform/src/internal.js';
import { prepareSchema } from '../schema/prepare-schema.js';
import type { PgDriver } from './load-pg.cjs';
import { BEGIN, type OwnConnection } from './own-connection.js';
import { OwnPool, type PoolOptions } from './own-pool.js';
import { isMissingObject, PostgresUnavailableError } from './postgres-errors.js';
import { type PostgresOptions, requirePg } from './postgres.options.js';
import { joinPool, leavePool } from './shared-pool.js';

/** Long enough for a quick restart, and shorter than any caller waits. */
const RETRY_FOR_MS = 1_500;
const FIRST_RETRY_MS = 25;

/** Sends one statement and gives its rows. Numbers, booleans and JSON are parsed; every other type comes as text. */
export type Query = <Row>(sql: string, values?: readonly unknown[]) => Promise<Row[]>;

export interface QueryOptions {
  /** The statement may be sent again when its connection was lost before the answer came. Default `false`. */
  readonly isRepeatable?: boolean;
}

/**
 * Runs our own statements, on our own pool and never in a transaction of the app. Each runs under READ COMMITTED, and
 * is on disk when it is answered, whatever the database's defaults. Two that overlap have no order.
 *
 * It rejects with a `ConfigurationError` if waiting will not help, with a `PostgresUnavailableError` if it may, and
 * with pg's own error if the server refused the statement. Callers add their own deadline, with `StoreTimeout`.
 */
export class Database {
  /** Names the server in messages, as "PostgreSQL at host:5432/name". */
  readonly server: string;
  private readonly pg: PgDriver;
  private joined: OwnPool | undefined;
  private schemaReady: Promise<void> | undefined;

  /** `entry` is the function that the user called. Nothing connects until the first statement. */
  constructor(
    private readonly options: PoolOptions & Pick<PostgresOptions, 'migrate'>,
    entry: string,
  ) {
    this.pg = requirePg(entry);
    this.server = new OwnPool(this.pg, options).server;
  }

  /** Resolves when the schema is fit for this code. Every statement waits for it. After a failure it tries anew. */
  ready(): Promise<void> {
    return (this.schemaReady ??= hidden(() => this.prepare()).catch((error: unknown) => {
      this.schemaReady = undefined;
      throw error;
    }));
  }

  /** One statement, as a transaction of its own. */
  query<Row>(sql: string, values: readonly unknown[] = [], options?: QueryOptions): Promise<Row[]> {
    return this.run(options, (connection) =>
      connection.hasSafeDefaults
        ? connection.send<Row>(sql, values)
        : inTransaction(connection, (query) => query<Row>(sql, values)),
    );
  }

  /** Several statements as one transaction. `work` must wait for nothing else, and may run again if nothing was committed. */
  transaction<Result>(work: (query: Query) => Promise<Result>, options?: QueryOptions): Promise<Result> {
    return this.run(options, (connection) => inTransaction(connection, work));
  }

  /** A client outside the pool and not yet connected, as for LISTEN. The caller watches it and ends it. */
  createClient(): Client {
    return new OwnPool(this.pg, this.options).createClient();
  }

  /** Closes the pool unless another still uses it. A later statement opens it again. */
  async close(): Promise<void> {
    this.joined = undefined;
    this.schemaReady = undefined;
    await hidden(() => leavePool(this));
  }

  private get pool(): OwnPool {
    return (this.joined ??= joinPool(this, this.pg, this.options));
  }

  private prepare(): Promise<void> {
    const { server, options } = this;
    return this.pool.use((connection) =>
      prepareSchema((sql) => connection.send(sql), {
        server,
        begin: BEGIN,
        migrate: options.migrate ?? true,
      }),
    );
  }

  private run<Result>(
    { isRepeatable = false }: QueryOptions = {},
    work: (connection: OwnConnection) => Promise<Result>,
  ): Promise<Result> {
    return hidden(async () => {
      const { pool } = this;
      const retryUntil = now() + RETRY_FOR_MS;
      for (let failures = 1; ; failures++) {
        let isReady = false;
        try {
          await this.ready();
          isReady = true;
          return await pool.use(work);
        } catch (error) {
          // The schema was dropped, or the address now leads to another database.
          if (isMissingObject(error)) this.schemaReady = undefined;
          const isSafe =
            error instanceof PostgresUnavailableError && (isRepeatable || !isReady || !error.mayHaveRun);
          const delayMs = exponentialDelay(FIRST_RETRY_MS, failures);
          // The last test ends the loop under a fake clock.
          if (!isSafe || now() + delayMs > retryUntil || delayMs > RETRY_FOR_MS) throw error;
          await sleep(delayMs);
          if (this.joined !== pool) throw error;
        }
      }
    });
  }
}

/** Our statements are no effect of the running method, and a connection must not keep the request that opened it. */
export const hidden = <Result>(work: () => Result): Result => runInScope(undefined, () => outsideCall(work));

async function inTransaction<Result>(
  connection: OwnConnection,
  work: (query: Query) => Promise<Result>,
): Promise<Result> {
  await connection.send(BEGIN);
  const result = await work((sql, values) => connection.send(sql, values));
  await connection.send('commit');
  return result;
}
