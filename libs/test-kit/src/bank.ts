import { afterAll, beforeAll, beforeEach } from '@jest/globals';
import type { ResilienceService, RunOnceOptions, Store } from 'nestjs-breakwater';
import { postgresStore } from 'nestjs-breakwater/postgres';
import type { Pool, PoolClient } from 'pg';
import { type Postgres, startPostgres } from '../../servers/src/postgres-server.js';
import { CuttingProxy } from './cutting-proxy.js';
import { pgPool } from './sql-clients.js';

/** A PostgreSQL with a table of credits, for the tests of the enclosing block. Its `pool` goes through `proxy`. */
export class Bank {
  server!: Postgres;
  proxy!: CuttingProxy;
  pool!: Pool;
  /** The store of the latest `newStore`. */
  store!: Store;
  /** The service of the app under test. */
  resilience!: ResilienceService;
  prefix = '';

  constructor() {
    beforeAll(async () => {
      this.server = await startPostgres('fsync=on');
      this.proxy = await CuttingProxy.start(this.server.port);
      this.pool = pgPool(this.proxy.port, 20);
      await this.rows('create table credits (id serial, what text)');
      const store = this.newStore('setup');
      await store.start!(() => undefined);
      await store.close!();
    });
    beforeEach(async () => {
      this.prefix += 'b';
      this.proxy.forgetCuts();
      await this.rows('delete from credits; delete from breakwater.notes');
    });
    afterAll(async () => {
      await this.pool.end();
      this.proxy.stop();
      await this.server.stop();
    });
  }

  get url(): string {
    return `postgres://test@127.0.0.1:${this.server.port}/postgres`;
  }

  newStore(prefix = this.prefix): Store {
    return (this.store = postgresStore({ connection: this.url, prefix }));
  }

  async rows<Row extends object>(sql: string): Promise<Row[]> {
    return (await this.server.pool.query<Row>(sql)).rows;
  }

  async credits(): Promise<string[]> {
    return (await this.rows<{ what: string }>('select what from credits order by id')).map(
      ({ what }) => what,
    );
  }

  async countNotes(): Promise<number> {
    return (await this.rows('select from breakwater.notes')).length;
  }

  /** Lets so much time pass for the notes and records. */
  async age(interval: string): Promise<void> {
    for (const table of ['notes', 'records'])
      await this.rows(`update breakwater.${table} set expires_at = expires_at - interval '${interval}'`);
  }

  /** The server will commit the next transaction, and its client will not hear of that. */
  loseNextCommit(): void {
    this.proxy.cut('after', /COMMIT/);
  }

  async transaction<Result>(work: (client: PoolClient) => Promise<Result>, mode = ''): Promise<Result> {
    const client = await this.pool.connect();
    try {
      await client.query(`BEGIN ${mode}`);
      const result = await work(client);
      await client.query('COMMIT');
      return result;
    } catch (error) {
      await client.query('ROLLBACK').catch(() => undefined);
      throw error;
    } finally {
      client.release();
    }
  }

  once(client: Pool | PoolClient, work: () => unknown, options?: RunOnceOptions): Promise<unknown> {
    return this.resilience.runOnce((sql, values) => client.query(sql, values), work, options);
  }

  /** Makes a credit under `runOnce`, and gives its row. */
  creditIn(client: Pool | PoolClient, what: string, options?: RunOnceOptions): Promise<unknown> {
    const insert = async (): Promise<unknown> =>
      (await client.query('insert into credits (what) values ($1) returning *', [what])).rows[0];
    return this.once(client, insert, options);
  }

  credit(what: string, options?: RunOnceOptions): Promise<unknown> {
    return this.transaction((client) => this.creditIn(client, what, options));
  }
}
