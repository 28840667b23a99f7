import asyncHooks, { AsyncLocalStorage } from 'node:async_hooks';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, it, jest } from '@jest/globals';
import cls from 'cls-hooked';
import * as drizzleOrm from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import knex from 'knex';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { Sequelize } from 'sequelize';
import { CuttingProxy } from '../../../libs/test-kit/src/cutting-proxy.js';
import { describeWithDatabase } from '../../../libs/test-kit/src/databases.js';
import {
  afterTest,
  failureOf,
  gate,
  refused,
  sleep,
  until,
  watch,
} from '../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { fromManual } from '../../../libs/test-kit/src/manual.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { prismaOn } from '../../../libs/test-kit/src/prisma.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { loginTo, pgPool, typeOrmSource } from '../../../libs/test-kit/src/sql-clients.js';
import { Tool, ToolExecutor, ToolsModule } from '../../tools/src/index.js';
import { bullJobs } from './index.js';

const QUEUE = createHash('sha256').update('{test}').digest('hex');
const MODULES = { 'drizzle-orm': drizzleOrm, 'nestjs-breakwater/jobs': { bullJobs } };
const RECIPES = {
  TypeOrm: [(port) => typeOrmSource('postgres', port, 4), (source) => source.destroy()],
  Prisma: [(port) => prismaOn(pgPool(port, 4)), (prisma) => prisma.$disconnect()],
  Drizzle: [(port) => drizzle(pgPool(port, 4)), (db) => db.$client.end()],
  Knex: [(port) => knexOn('postgres', port), (db) => db.destroy()],
  Sequelize: [(port) => sequelizeOn('postgres', port), (db) => db.close()],
};
/** The statements with which 0.3.0 made its table and stored two jobs. */
const RELEASED = JSON.parse(readFileSync('packages/jobs/src/fixtures/outbox-0.3.0.json', 'utf8'));
const POOL_SIZE = 3;

function knexOn(server, port) {
  const client = server === 'postgres' ? 'pg' : 'mysql2';
  return knex({ client, connection: loginTo(server, port), pool: { max: POOL_SIZE }, log: { warn() {} } });
}

function sequelizeOn(server, port) {
  const { user: username, ...login } = loginTo(server, port);
  const dialect = server === 'postgres' ? server : 'mysql';
  return new Sequelize({ dialect, ...login, username, pool: { max: POOL_SIZE }, logging: false });
}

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
    const db = knexOn(server, port);
    return [(sql, values) => db.raw(sql.replace(/\$\d+/g, '?'), values), () => db.destroy()];
  },
  sequelize(server, port) {
    const [db, option] = [sequelizeOn(server, port), server === 'postgres' ? 'bind' : 'replacements'];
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

/** Makes the 30 s for which a connection may be silent pass in 2.5 s. */
function shortenSilence() {
  const { setTimeout } = globalThis;
  const spy = jest
    .spyOn(globalThis, 'setTimeout')
    .mockImplementation((run, ms, ...args) => setTimeout(run, ms === 30_000 ? 2_500 : ms, ...args));
  afterTest(() => spy.mockRestore());
}

/** A namespace of cls-hooked, whose hook would otherwise stay on for the suites that follow. */
function useSequelizeCls() {
  const spy = jest.spyOn(asyncHooks, 'createHook');
  Sequelize.useCLS(cls.createNamespace('outbox'));
  const hook = spy.mock.results[0].value;
  spy.mockRestore();
  afterTest(() => {
    hook.disable();
    cls.destroyNamespace('outbox');
    Reflect.deleteProperty(Sequelize, '_cls');
  });
}

/** Nest has one logger for the process, so the app that started last has the warnings of all. */
const countWarnings = (apps, text) =>
  apps.at(-1).logs.warnings.filter((warning) => warning.includes(text)).length;
const warned = (logs, text) => countWarnings([{ logs }], text) > 0;

function testRecipes(database) {
  it.each(Object.entries(RECIPES))(
    "the manual's recipe for %s ships what was committed, and nothing else",
    async (name, [open, close]) => {
      await database.rows(
        'drop table if exists orders, breakwater_outbox; create table orders (id text primary key)',
      );
      const [db, redis, shipped] = [await open(database.port), await startRedis(), []];
      afterTest(() => close(db));
      class Shipping {
        @Tool('ship') async ship({ id }) {
          shipped.push([id, (await database.rows('select id from orders')).length]);
        }
      }
      const [jobsOn, order] = [`jobsOn${name}`, `orderWith${name}`].map((each) =>
        fromManual('outbox.md', each, MODULES, { bullJobs }),
      );
      const { app, resilience } = await startContext({
        resilience: { jobs: jobsOn(redis.url, db) },
        imports: [ToolsModule.register()],
        providers: [Shipping],
      });
      const id = `it's $1 ? "é" 🙂`;
      await order(db, app.get(ToolExecutor), id);
      await failureOf(order(db, app.get(ToolExecutor), id));
      await until(() => shipped.length > 0 && resilience.snapshot().outbox);
      await sleep(500);
      expect([shipped, await database.rows('select id from breakwater_outbox')]).toEqual([[[id, 1]], []]);
    },
  );
}

function testAmbientTransactions(database) {
  const AMBIENT = {
    "Sequelize's CLS"() {
      useSequelizeCls();
      const db = sequelizeOn('postgres', database.port);
      afterTest(() => db.close());
      return { query: (sql, bind) => db.query(sql, { bind }), transact: (work) => db.transaction(work) };
    },
    async AsyncLocalStorage() {
      const [source, managers] = [await typeOrmSource('postgres', database.port, 4), new AsyncLocalStorage()];
      afterTest(() => (managers.disable(), source.destroy()));
      return {
        query: (sql, values) => (managers.getStore() ?? source).query(sql, values),
        transact: (work) => source.transaction((manager) => managers.run(manager, work)),
      };
    },
  };

  it.each(Object.keys(AMBIENT))('stays out of a transaction that is kept in %s', async (name) => {
    await database.rows('drop table if exists breakwater_outbox');
    const [{ query, transact }, redis] = [await AMBIENT[name](), await startRedis()];
    // Even the start is inside one, so the table and the loops would be too.
    const { tools, payments, reach } = await transact(() =>
      startJobsApp(redis.url, { outbox: { dialect: 'postgres', query } }),
    );
    const answers = [];
    const rolledBack = transact(async () => {
      await tools.submit('charge', 'rolled back', { transaction: query, ticket: 'a' });
      answers.push(await tools.status('a').catch(({ code }) => code));
      answers.push(await tools.cancel('a').catch(({ code }) => code));
      throw new Error('Out of stock');
    });
    await expect(rolledBack).rejects.toThrow('Out of stock');
    await transact(() => tools.submit('charge', 'committed', { transaction: query, ticket: 'b' }));
    await until(() => payments.runs.length > 0);
    await reach('b');
    expect(answers).toEqual(['UNKNOWN_TICKET', 'UNKNOWN_TICKET']);
    expect(payments.runs.map(({ args }) => args[0])).toEqual(['committed']);
  });
}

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
        : mysql.createPool({ ...loginTo(dialect, proxy.port), connectionLimit: 1, connectTimeout: 2_500 });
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
    await database.rows(`drop table if exists breakwater_outbox; ${RELEASED.postgres[0].sql}`);
    const query = await openPool(POOLS.typeorm, dialect, proxy.port);
    const { tools, payments } = await startJobsApp(redis.url, { outbox: { dialect, query } });
    proxy.switchTo(database.port);
    await oldPrimary.pool.query('alter system set default_transaction_read_only = on');
    await oldPrimary.pool.query('select pg_reload_conf()');
    await tools.submit('charge', 1, { transaction: await openPool(POOLS.driver, dialect, database.port) });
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

function testRelay(database) {
  const dialect = database.server;
  async function start(options = {}, spoil = (query) => query) {
    await database.rows('drop table if exists breakwater_outbox');
    const [source, redis] = [await typeOrmSource(dialect, database.port, 4), await startRedis()];
    afterTest(() => source.destroy());
    const outbox = { dialect, query: spoil((sql, values) => source.query(sql, values)) };
    const started = await startJobsApp(redis.url, { outbox, ...options });
    const inTransaction = (work) =>
      source.transaction((manager) =>
        work((tool, input, more) =>
          started.tools.submit(tool, input, {
            ...more,
            transaction: (sql, values) => manager.query(sql, values),
          }),
        ),
      );
    return { ...started, redis, source, outbox, inTransaction };
  }

  it('runs a job only after its commit, while other jobs pass an open transaction', async () => {
    const [{ inTransaction, payments, reach }, mayCommit] = [await start(), gate()];
    const slow = inTransaction((submit) =>
      submit('charge', 'slow').then((job) => mayCommit.promise.then(() => job)),
    );
    await sleep(50);
    await reach((await inTransaction((submit) => submit('charge', 'quick 🙂'))).ticket);
    await sleep(300);
    expect(payments.runs.map(({ args }) => args[0])).toEqual(['quick 🙂']);
    mayCommit.open();
    expect([(await reach((await slow).ticket)).state, payments.runs.length]).toEqual(['succeeded', 2]);
  });

  it('lets a transaction that submitted and rolled back be retried, with another input', async () => {
    const { inTransaction, payments, resilience, reach } = await start();
    const { ticket } = await resilience.execute({ retry: { delay: 1 } }, ({ attempt }) =>
      inTransaction((submit) =>
        submit('charge', attempt).then((job) => (attempt < 3 ? Promise.reject(refused()) : job)),
      ),
    );
    await reach(ticket);
    expect(payments.runs.map(({ args }) => args)).toEqual([[3]]);
  });

  it('shows its backlog while Redis is down, and then catches up', async () => {
    const { inTransaction, payments, resilience, redis } = await start();
    await redis.kill();
    for (const cents of [1, 2]) await inTransaction((submit) => submit('charge', cents));
    await until(() => resilience.snapshot().outbox?.backlog === 2);
    expect(resilience.snapshot().outbox.oldestMs).toBeLessThan(60_000);
    await redis.restart();
    await until(() => resilience.snapshot().outbox.backlog === 0 && payments.runs.length >= 2);
    expect(payments.runs).toHaveLength(2);
  });

  it('runs a row once that is queued again after its job was removed', async () => {
    let deletes = 0;
    const spoil = (query) => (sql, values) =>
      sql.startsWith('delete') && values[0] !== 'none' && ++deletes < 3
        ? Promise.reject(refused())
        : query(sql, values);
    const { inTransaction, payments } = await start({ keepFinishedFor: 100 }, spoil);
    await inTransaction((submit) => submit('charge', 1));
    await until(() => deletes >= 3);
    await sleep(300);
    expect(payments.runs).toHaveLength(1);
  });

  it('knows a ticket as soon as it is committed, also with no worker', async () => {
    const { inTransaction, tools } = await start({ worker: false });
    const [first, second] = await inTransaction((submit) =>
      Promise.all([submit('charge'), submit('charge')]),
    );
    expect([await tools.status(first.ticket), await tools.cancel(second.ticket)]).toEqual([
      { state: 'queued' },
      true,
    ]);
  });

  it('keeps a reused ticket as a dead letter, and sets a broken row aside', async () => {
    const { inTransaction, payments, deadLetters, reach, alerts } = await start();
    for (const cents of [1, 1, 2]) {
      await inTransaction((submit) => submit('charge', cents, { ticket: 'a' }));
      await reach('a');
    }
    await until(() => deadLetters.count());
    expect([await deadLetters.list(), payments.runs.length]).toMatchObject([
      [{ input: 2, error: { code: 'TICKET_REUSED' } }],
      1,
    ]);
    await database.rows(
      `insert into breakwater_outbox (id, format, queue, ticket, job) values ('x', 1, '${QUEUE}', 't', '{')`,
    );
    await until(() => alerts.length === 2);
    expect(await database.rows('select format from breakwater_outbox')).toEqual([{ format: 0 }]);
  });

  it('opens a row of format 1', async () => {
    const { payments } = await start();
    const job =
      '{"format":1,"ticket":"a","kind":"tool","name":"charge","args":[{"value":5}],"idempotencyKey":"key-a","keyUses":[]}';
    await database.rows(
      `insert into breakwater_outbox (id, format, queue, ticket, job) values ('x', 1, '${QUEUE}', 't', '${job}')`,
    );
    await until(() => payments.runs.length > 0);
    expect(payments.runs).toMatchObject([{ args: [5], idempotencyKey: 'key-a' }]);
  });

  it('opens the table and the rows of 0.3.0, and logs the SQL of its indexes until they exist', async () => {
    await database.rows('drop table if exists breakwater_outbox');
    const [query, redis] = [await openPool(POOLS.driver, dialect, database.port), await startRedis()];
    for (const { sql, values } of RELEASED[dialect]) await query(sql, values);
    const [tool, plan] = RELEASED[dialect].slice(1).map(({ values }) => JSON.parse(values.at(-1)));
    const plans = { order: (sku) => ({ steps: { stock: { tool: 'sync', input: sku } } }) };
    const startApp = () => startJobsApp(redis.url, { plans, outbox: { dialect, query } });
    const { reach, payments, logs } = await startApp();
    expect([await reach('own'), await reach(plan.ticket)]).toMatchObject([
      { state: 'succeeded' },
      { state: 'succeeded', result: { status: 'succeeded' } },
    ]);
    expect(payments.runs.toSorted((a, b) => a.tool.localeCompare(b.tool))).toMatchObject([
      { args: [{ cents: 5, note: 'é 🙂' }], idempotencyKey: tool.idempotencyKey },
      { args: ['kettle'] },
    ]);

    const statements = logs.warnings.join().match(/(create index|alter table) [^;]+;/g);
    expect(statements).toHaveLength(2);
    for (const sql of statements) {
      expect(readFileSync('docs/outbox.md', 'utf8')).toContain(sql);
      await database.rows(sql);
    }
    expect((await startApp()).logs.warnings).toEqual([]);
  });

  it('reads a batch, and the row of a ticket, without reading the backlog', async () => {
    const sent = [];
    const spoil = (query) => (sql, values) => (sent.push([sql, values]), query(sql, values));
    const { tools, source, close } = await start({}, spoil);
    await failureOf(tools.status('a'));
    await close();
    const numbers = dialect === 'postgres' ? 'generate_series(1, 20000) seq' : 'seq_1_to_20000';
    await database.rows(
      `insert into breakwater_outbox (id, format, queue, ticket, job) select seq, 1, '${QUEUE}', seq, '' from ${numbers}`,
    );
    const reads = new Map(sent.filter(([sql]) => sql.startsWith('select id, job')));
    expect(reads.size).toBe(2);
    for (const [sql, values] of reads) {
      const explain = dialect === 'postgres' ? 'explain (analyze, format json)' : 'analyze format=json';
      const plan = JSON.stringify(await source.query(`${explain} ${sql}`, values));
      const counts = plan.matchAll(/(?:Actual Rows|Rows Removed by Filter|r_rows)\\?": ?(\d+)/g);
      expect(Math.max(...[...counts].map(([, rows]) => Number(rows)))).toBe(sql.includes('ticket') ? 0 : 100);
    }
  });

  it('names the cause when query does not work, and not the table', async () => {
    const db = knexOn(dialect, database.port);
    afterTest(() => db.destroy());
    const withoutValues = () => (sql, values) => db.raw(sql, dialect === 'postgres' ? values : []);
    await expect(start({}, withoutValues)).rejects.toThrow(/does not fill in placeholders.*knex\.raw/);
    await expect(start({}, () => () => db.missing())).rejects.toThrow(
      /cannot run "select 1".*not a function/,
    );
  });

  it('warns once of a submit in a transaction that does not name it', async () => {
    const { source, tools, logs } = await start();
    await tools.submit('sync');
    for (const _each of [1, 2]) await source.transaction(() => tools.submit('charge'));
    expect(logs.warnings).toEqual([
      expect.stringMatching(/^charge was submitted inside a transaction.*transaction: /),
    ]);
  });

  it('gives the SQL of a table that it cannot make', async () => {
    const spoil = (query) => (sql, values) => query(sql.startsWith('create') ? 'not allowed' : sql, values);
    await expect(start({}, spoil)).rejects.toThrow('create table if not exists breakwater_outbox');
  });

  it("takes a driver's own result for rows", async () => {
    const pool =
      dialect === 'postgres' ? pgPool(database.port, 2) : mysql.createPool(loginTo(dialect, database.port));
    afterTest(() => pool.end());
    const { inTransaction, reach } = await start({}, () => (sql, values) => pool.query(sql, values));
    expect((await reach((await inTransaction((submit) => submit('charge'))).ticket)).state).toBe('succeeded');
  });
}

describeWithRedis('an outbox', () => {
  describeWithDatabase('postgres', (database) => {
    for (const tests of [testRecipes, testAmbientTransactions, testRelay, testConnections]) tests(database);
  });
  describeWithDatabase('mariadb', (database) => (testRelay(database), testConnections(database)));

  it('is needed by a submit that names a transaction', async () => {
    const { tools } = await startJobsApp((await startRedis()).url);
    await expect(tools.submit('charge', 1, { transaction: () => [] })).rejects.toThrow(
      'the queue has no outbox',
    );
    await expect(tools.submit('charge', 1, { transaction: {} })).rejects.toThrow('use a function');
  });
});
