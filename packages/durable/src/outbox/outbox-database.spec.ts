import { expect, it, jest } from '@jest/globals';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import { afterTest, until, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../../libs/test-kit/src/jobs-app.js';
import { startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { prismaOn } from '../../../../libs/test-kit/src/prisma.js';
import { describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import {
  knexPool,
  loginTo,
  pgPool,
  sequelizePool,
  typeOrmSource,
} from '../../../../libs/test-kit/src/sql-clients.js';

const POOL_SIZE = 3;

/** Each opens a pool, and gives its `query` and the function that closes it. */
const POOLS = {
  driver(server, port) {
    const pool =
      server === 'postgres'
        ? pgPool(port, POOL_SIZE)
        : mysql.createPool({ ...loginTo(server, port), connectionLimit: POOL_SIZE });
    return [(sql, values) => pool.query(sql, values), () => pool.end()];
  },
  async typeorm(server, port) {
    const source = await typeOrmSource(server, port, POOL_SIZE);
    return [(sql, values) => source.query(sql, values), () => source.destroy()];
  },
  knex(server, port) {
    const db = knexPool(server, port, POOL_SIZE);
    return [(sql, values) => db.raw(sql.replace(/\$\d+/g, '?'), values), () => db.destroy()];
  },
  sequelize(server, port) {
    const [db, option] = [
      sequelizePool(server, port, POOL_SIZE),
      server === 'postgres' ? 'bind' : 'replacements',
    ];
    return [(sql, values) => db.query(sql, { [option]: values }), () => db.close()];
  },
};
const POSTGRES_POOLS = {
  ...POOLS,
  prisma(_server, port) {
    const pool = pgPool(port, POOL_SIZE);
    const prisma = prismaOn(pool);
    return [(sql, values) => prisma.$queryRawUnsafe(sql, ...values), () => prisma.$disconnect()];
  },
};

async function openPool(open, server, port) {
  const [query, close] = await open(server, port);
  afterTest(close);
  return query;
}

/** Makes the 2 s before a warning, and the 30 s for which a connection may be silent, pass sooner. */
function shortenSilence() {
  const { setTimeout } = globalThis;
  const shortened = { 2_000: 600, 30_000: 1_500 };
  const spy = jest
    .spyOn(globalThis, 'setTimeout')
    .mockImplementation((run, ms, ...args) => setTimeout(run, shortened[ms] ?? ms, ...args));
  afterTest(() => spy.mockRestore());
}

/** Nest has one logger for the process, so the app that started last has the warnings of all. */
const countWarnings = (apps, text) =>
  apps.at(-1).logs.warnings.filter((warning) => warning.includes(text)).length;
const warned = (logs, text) => countWarnings([{ logs }], text) > 0;

function testConnections(database) {
  const dialect = database.server;
  const pools = dialect === 'postgres' ? POSTGRES_POOLS : POOLS;

  async function startProxy() {
    const proxy = await CuttingProxy.start(database.port);
    afterTest(() => proxy.stop());
    return proxy;
  }

  /** An app for each kind of pool, behind the proxy. `submit` writes a row past the proxy. */
  async function startOnEveryPool(proxy, directPort = database.port) {
    const [redis, direct, apps] = [await startRedis(), await openPool(POOLS.driver, dialect, directPort), []];
    for (const [name, open] of Object.entries(pools)) {
      const [query, table] = [await openPool(open, dialect, proxy.port), `outbox_${name}`];
      await database.rows(`drop table if exists ${table}`);
      const app = await startJobsApp(redis.url, { prefix: name, outbox: { dialect, query, table } });
      const submit = () => app.tools.submit('charge', name, { transaction: direct });
      apps.push({ ...app, name, query, table, submit });
    }
    await until(() => apps.every(({ resilience }) => resilience.snapshot().outbox?.backlog === 0));
    return apps;
  }

  async function expectEachRanOnce(apps) {
    await until(() => apps.every(({ payments }) => payments.runs.length > 0));
    expect(apps.map(({ payments }) => payments.runs.map(({ args }) => args[0]))).toEqual(
      apps.map(({ name }) => [name]),
    );
  }

  it('warns while every connection of its pool is silent, replaces them, and moves again', async () => {
    shortenSilence();
    const proxy = await startProxy();
    const apps = await startOnEveryPool(proxy);
    const pause = dialect === 'postgres' ? 'select pg_sleep(0.1)::text' : 'select sleep(0.1)';
    await Promise.all(apps.flatMap(({ query }) => Array.from({ length: POOL_SIZE }, () => query(pause, []))));
    proxy.silence();
    for (const { submit } of apps) await submit();
    await Promise.all(apps.map(({ resilience }) => until(() => !resilience.snapshot().outbox)));
    expect(countWarnings(apps, 'did not answer within 2 s')).toBeGreaterThanOrEqual(apps.length);
    await expectEachRanOnce(apps);
    proxy.dropConnections();
  });

  it('starts with a warning on a database that never answers, and works once it does', async () => {
    shortenSilence();
    await database.rows('drop table if exists breakwater_outbox');
    const [proxy, redis] = [await startProxy(), await startRedis()];
    proxy.silence({ newConnections: true });
    // With one slot, nothing works again unless the connection that never opened is given up.
    const pool =
      dialect === 'postgres'
        ? pgPool(proxy.port, 1)
        : mysql.createPool({ ...loginTo(dialect, proxy.port), connectionLimit: 1, connectTimeout: 1_500 });
    afterTest(() => pool.end());
    const query = (sql, values) => pool.query(sql, values);
    const { tools, logs, resilience, reach } = await startJobsApp(redis.url, { outbox: { dialect, query } });
    expect(warned(logs, 'did not answer')).toBe(true);
    proxy.resume();
    await until(() => resilience.snapshot().outbox);
    const { ticket } = await tools.submit('charge', 1, { transaction: query });
    expect((await reach(ticket)).state).toBe('succeeded');
  });

  it('leaves connections that have turned read-only', async () => {
    const apps = await startOnEveryPool(await startProxy());
    // Each open connection refuses writes from now on, and a new one does not, as after a failover.
    const [demote, pause] =
      dialect === 'postgres'
        ? ['set session characteristics as transaction read only', 'select pg_sleep(0.1)::text']
        : ['set session transaction read only', 'select sleep(0.1)'];
    for (const sql of [pause, demote, demote])
      await Promise.all(apps.flatMap(({ query }) => Array.from({ length: POOL_SIZE }, () => query(sql, []))));
    await until(() => countWarnings(apps, 'is read-only') === apps.length);
    for (const { submit } of apps) await submit();
    for (const { table } of apps)
      await until(async () => (await database.rows(`select id from ${table}`)).length === 0);
    await expectEachRanOnce(apps);
  });

  if (dialect !== 'postgres') return;

  it('follows a failover in which the old primary shows no new rows', async () => {
    const [oldPrimary, redis] = [await startPostgres(), await startRedis()];
    afterTest(() => oldPrimary.stop());
    const proxy = await CuttingProxy.start(oldPrimary.port);
    afterTest(() => proxy.stop());
    const direct = await openPool(POOLS.driver, dialect, database.port);
    const submitter = await startJobsApp(redis.url, { worker: false, outbox: { dialect, query: direct } });
    const query = await openPool(POOLS.typeorm, dialect, proxy.port);
    const { payments } = await startJobsApp(redis.url, { outbox: { dialect, query } });
    proxy.switchTo(database.port);
    await oldPrimary.pool.query('alter system set default_transaction_read_only = on');
    await oldPrimary.pool.query('select pg_reload_conf()');
    await submitter.tools.submit('charge', 1, { transaction: direct });
    await until(() => payments.runs.length > 0);
    expect(payments.runs).toMatchObject([{ args: [1] }]);
  });

  it('fails a status that a silent database cannot give, and lets its pool close', async () => {
    const [proxy, redis] = [await startProxy(), await startRedis()];
    const pool = pgPool(proxy.port, 1);
    const query = (sql, values) => pool.query(sql, values);
    const { tools, close } = await startJobsApp(redis.url, { outbox: { dialect, query } });
    proxy.silence();
    await expect(tools.status('a')).rejects.toMatchObject({ name: 'QueueUnavailableException' });
    await close();
    const ending = watch(pool.end());
    await until(() => ending.state === 'resolved');
  });

  it('keeps a connection that no pool would replace', async () => {
    await database.rows('drop table if exists breakwater_outbox');
    const [client, redis] = [new pg.Client(loginTo(dialect, database.port)), await startRedis()];
    await client.connect();
    afterTest(() => client.end());
    await client.query('set default_transaction_read_only = on');
    const query = (sql, values) => client.query(sql, values);
    const { logs, resilience } = await startJobsApp(redis.url, { worker: false, outbox: { dialect, query } });
    await until(() => warned(logs, 'is read-only'));
    await client.query('set default_transaction_read_only = off');
    await until(() => resilience.snapshot().outbox);
    expect(await database.rows('select id from breakwater_outbox')).toEqual([]);
  });
}

describeWithRedis("an outbox's connections", () => {
  describeWithDatabase('postgres', testConnections);
  describeWithDatabase('mariadb', testConnections);
});
