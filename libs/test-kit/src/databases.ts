import { afterAll, afterEach, beforeAll, beforeEach } from '@jest/globals';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { CuttingProxy } from './cutting-proxy.js';
import { describeWithMariadb, startMariadb } from './mariadb.js';
import { describeWithPostgres, startPostgres } from './postgres.js';
import { loginTo, type SqlServer } from './sql-clients.js';

/** A real server with the tables `marks` (empty) and `accounts` (1 and 2, with 100 each). */
export class Database {
  /** Clients connect through it. */
  proxy!: CuttingProxy;
  port = 0;
  /** The server's process, which a test may restart or freeze. */
  running!: Awaited<ReturnType<typeof startPostgres | typeof startMariadb>>;

  constructor(readonly server: SqlServer) {}

  /** On a connection of its own. */
  async rows(sql: string): Promise<Record<string, unknown>[]> {
    const session = await this.session();
    try {
      return await session.rows(sql);
    } finally {
      await session.end();
    }
  }

  async session(): Promise<{ rows(sql: string): Promise<Record<string, unknown>[]>; end(): Promise<void> }> {
    const login = loginTo(this.server, this.port);
    if (this.server === 'mariadb') {
      const connection = await mysql.createConnection(login);
      return { rows: async (sql) => (await connection.query(sql))[0] as [], end: () => connection.end() };
    }
    const client = new pg.Client(login);
    await client.connect();
    return {
      rows: async (sql) => (await client.query<Record<string, unknown>>(sql)).rows,
      end: () => client.end(),
    };
  }

  async marks(): Promise<unknown[]> {
    return (await this.rows('select name from marks order by name')).map(({ name }) => name);
  }

  async balances(): Promise<unknown[]> {
    return (await this.rows('select balance from accounts order by id')).map(({ balance }) => balance);
  }
}

/** Runs the tests against a server of this kind, whose tables are reset before each. */
export function describeWithDatabase(server: SqlServer, tests: (database: Database) => void): void {
  const [describe, start] =
    server === 'postgres' ? [describeWithPostgres, startPostgres] : [describeWithMariadb, startMariadb];
  describe(`on ${server}`, () => {
    const database = new Database(server);
    beforeAll(async () => {
      database.running = await start();
      database.port = database.running.port;
      database.proxy = await CuttingProxy.start(database.port);
      await database.rows('create table marks (name varchar(64))');
      await database.rows('create table accounts (id int primary key, balance int)');
    });
    beforeEach(async () => {
      const session = await database.session();
      for (const sql of [
        'delete from marks',
        'delete from accounts',
        'insert into accounts values (1, 100), (2, 100)',
      ])
        await session.rows(sql);
      await session.end();
    });
    afterEach(() => database.proxy.forgetCuts());
    afterAll(async () => {
      database.proxy.stop();
      await database.running.stop();
    });
    tests(database);
  });
}
