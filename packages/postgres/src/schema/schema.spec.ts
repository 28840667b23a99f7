// The schema, and what is said of a database or a `connection` that cannot be used.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { ConfigurationError } from 'nestjs-breakwater';
import pg from 'pg';
import { newClaim } from '../../../../libs/store-contracts/records.mjs';
import { afterTest, failureOf } from '../../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithPgbouncer, startPgbouncer } from '../../../../libs/test-kit/src/pgbouncer.js';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { postgresSchema, postgresStore } from '../index.js';

/** Starts a store of the built package when it is told to, and then must exit by itself. */
const STARTER = `const store = require('nestjs-breakwater/postgres').postgresStore({ connection: process.argv[1], prefix: 'shop' });
process.stdin.once('end', () => store.start((warning) => { throw new Error(warning); })).resume();
console.log('loaded');`;

describeWithPostgres('the schema', () => {
  let server;
  const admin = async (sql) => (await server.pool.query(sql)).rows;
  const urlOf = (user, database = 'postgres', port = server.port) =>
    `postgres://${user}:secret@127.0.0.1:${port}/${database}`;
  async function start(connection, options) {
    const store = postgresStore({ connection, prefix: 'shop', ...options });
    return { store, ...(await startContext({ resilience: { store } })) };
  }
  async function refusalOf(connection, options) {
    const error = await failureOf(start(connection, options));
    expect(error).toBeInstanceOf(ConfigurationError);
    expect(error.message).not.toContain('secret');
    return error.message;
  }
  const dropSchema = () => admin('drop schema if exists breakwater cascade');

  beforeAll(async () => {
    server = await startPostgres();
    await admin('create role app login; create role guest login; grant create on database postgres to app');
  });
  afterAll(() => server.stop());

  describeWithPgbouncer('with PgBouncer', () => {
    it('is made once by ten processes that start together, half of them behind it', async () => {
      await dropSchema();
      await admin("alter database postgres set default_transaction_isolation = 'repeatable read'");
      afterTest(() => admin('alter database postgres reset all'));
      const ports = [server.port, await startPgbouncer(server.port, {})];
      const children = Array.from({ length: 10 }, (_, index) =>
        spawn(process.execPath, ['-e', STARTER, urlOf('test', 'postgres', ports[index % 2])], {
          stdio: ['pipe', 'pipe', 'inherit'],
        }),
      );
      afterTest(() => children.forEach((child) => child.kill('SIGKILL')));
      const exits = children.map(async (child) => (await once(child, 'exit'))[0]);
      await Promise.all(children.map((child) => once(child.stdout, 'data')));
      for (const child of children) child.stdin.end();
      expect(await Promise.all(exits)).toEqual(Array(10).fill(0));
      expect(await admin('select version from breakwater.schema_version')).toEqual([{ version: 1 }]);
    });

    it('names a database or a setting that it does not know', async () => {
      const port = await startPgbouncer(server.port, {});
      expect(await refusalOf(urlOf('app', 'typo', port))).toMatch(/typo refused.*correct its name/);
      expect(
        await refusalOf({ connectionString: urlOf('app', 'postgres', port), statement_timeout: 5 }),
      ).toMatch(/statement_timeout.*out of `connection`/);
    });
  });

  it('gives its SQL under migrate: false, and then needs only the rights that the errors name', async () => {
    await dropSchema();
    expect(await refusalOf(urlOf('guest'))).toMatch(/permission denied for database.*grant this user CREATE/);
    expect(await refusalOf(urlOf('app'), { migrate: false })).toContain(postgresSchema);
    expect(await admin("select from pg_namespace where nspname = 'breakwater'")).toEqual([]);

    await admin(postgresSchema + postgresSchema);
    expect(await refusalOf(urlOf('guest'))).toMatch(/permission denied for schema.*USAGE/);
    await admin(
      'grant usage on schema breakwater to guest; grant select, insert, update on all tables in schema breakwater to guest',
    );
    expect(await refusalOf(urlOf('guest'))).toMatch(/breakwater\.records.*DELETE/);
    await admin('grant delete on all tables in schema breakwater to guest');
    for (const migrate of [false, true]) {
      const { store } = await start(urlOf('guest'), { migrate });
      expect(await store.records.claim(newClaim())).toEqual({ state: 'claimed' });
    }
  });

  it('is filled by a user who owns it and may create no other, and is made again after it was dropped', async () => {
    await dropSchema();
    await admin('create schema breakwater authorization guest');
    const { store } = await start(urlOf('guest'));
    await store.records.claim(newClaim());
    await admin('drop schema breakwater cascade; create schema breakwater authorization guest');
    await failureOf(store.records.claim(newClaim()));
    expect(await store.records.claim(newClaim())).toEqual({ state: 'claimed' });
  });

  it('may be newer than the code only while it still serves that version', async () => {
    await dropSchema();
    await admin(
      `${postgresSchema} update breakwater.schema_version set version = 3, older_versions_served = 1`,
    );
    expect(await refusalOf(urlOf('test'))).toMatch(
      /has version 3, which is too new.*upgrade nestjs-breakwater/,
    );
    await admin('update breakwater.schema_version set older_versions_served = 2');
    await start(urlOf('test'));
    expect(await admin('select version from breakwater.schema_version')).toEqual([{ version: 3 }]);
  });

  it('stops the start for a wrong user, database, TLS setting or encoding', async () => {
    await admin("create database latin encoding 'LATIN1' template template0");
    expect(await refusalOf(urlOf('nobody'))).toMatch(/"nobody" does not exist.*check the user/);
    expect(await refusalOf(urlOf('app', 'typo'))).toMatch(/"typo" does not exist.*correct its name/);
    expect(await refusalOf(urlOf('app', 'postgres?sslmode=verify-full'))).toMatch(/not support SSL.*sslmode/);
    expect(await refusalOf(urlOf('test', 'latin'))).toMatch(/LATIN1.*use a database in UTF8/);
  });

  it('says that a server with fsync off may forget', async () => {
    await dropSchema();
    expect(await (await start(urlOf('app'))).store.records.whyItForgets()).toMatch(
      /has fsync off.*set fsync = on/,
    );
  });
});

it.each([
  ['nothing', undefined],
  ['an empty text', ''],
  ["another server's URL", 'mysql://app:secret@db/shop'],
  ['a URL with no scheme', 'app:secret@db/shop'],
  ["libpq's pairs", 'host=db password=secret'],
  ['a wrong port', 'postgres://app:secret@db:port/shop'],
  ['a slash in the password', 'postgres://app:12/secret@db/shop'],
  ['an unset connectionString', { connectionString: undefined }],
  ["TypeORM's options", { host: 'db', username: 'app', password: 'secret' }],
  ['a pool', new pg.Pool({ password: 'secret' })],
])('refuses %s as the connection, and shows no password', (_, connection) => {
  const create = () => postgresStore({ connection, prefix: 'shop' });
  expect(create).toThrow(/connection.*use a URL such as/);
  expect(create).not.toThrow('secret');
});
