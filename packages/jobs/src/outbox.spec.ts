import { createHash } from 'node:crypto';
import { expect, it } from '@jest/globals';
import * as drizzleOrm from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import mysql from 'mysql2/promise';
import { describeWithDatabase } from '../../../libs/test-kit/src/databases.js';
import { afterTest, failureOf, gate, refused, sleep, until } from '../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { fromManual } from '../../../libs/test-kit/src/manual.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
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
};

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
  describeWithDatabase('postgres', (database) => (testRecipes(database), testRelay(database)));
  describeWithDatabase('mariadb', testRelay);

  it('is needed by a submit that names a transaction', async () => {
    const { tools } = await startJobsApp((await startRedis()).url);
    await expect(tools.submit('charge', 1, { transaction: () => [] })).rejects.toThrow(
      'the queue has no outbox',
    );
    await expect(tools.submit('charge', 1, { transaction: {} })).rejects.toThrow('use a function');
  });
});
