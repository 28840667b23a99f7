import asyncHooks, { AsyncLocalStorage } from 'node:async_hooks';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, it, jest } from '@jest/globals';
import cls from 'cls-hooked';
import mysql from 'mysql2/promise';
import { Sequelize } from 'sequelize';
import { describeWithDatabase } from '../../../libs/test-kit/src/databases.js';
import { afterTest, failureOf, gate, refused, sleep, until } from '../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { ORMS, outboxRecipe } from '../../../libs/test-kit/src/orm-recipes.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import {
  knexPool,
  loginTo,
  pgPool,
  sequelizePool,
  typeOrmSource,
} from '../../../libs/test-kit/src/sql-clients.js';
import { BullJobStore } from '../../bullmq/src/bull-job-store.js';
import { Tool, ToolExecutor, ToolsModule } from '../../tools/src/index.js';

const QUEUE = createHash('sha256').update('{test}').digest('hex');
/** The statements with which 0.3.0 made its table and stored two jobs. */
const RELEASED = JSON.parse(readFileSync('packages/jobs/src/fixtures/outbox-0.3.0.json', 'utf8'));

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

function testRecipes(database) {
  it.each(Object.entries(ORMS))(
    "the manual's recipe for %s ships what was committed, and nothing else",
    async (name, open) => {
      await database.rows(
        'drop table if exists orders, breakwater_outbox; create table orders (id text primary key)',
      );
      const [db, redis, shipped] = [await open(database.port), await startRedis(), []];
      class Shipping {
        @Tool('ship') async ship({ id }) {
          shipped.push([id, (await database.rows('select id from orders')).length]);
        }
      }
      const [jobsOn, order] = [`jobsOn${name}`, `orderWith${name}`].map((each) => outboxRecipe(each));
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
      const db = sequelizePool('postgres', database.port, 4);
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

  it("queues an ordered key's rows in their order, also when the last is asked for first", async () => {
    const tools = { sync: { queue: { key: ({ key }) => key, ordered: true } } };
    const { inTransaction, tools: executor, resilience } = await start({ tools, worker: false });
    const [added, add] = [[], BullJobStore.prototype.add];
    const spy = jest.spyOn(BullJobStore.prototype, 'add').mockImplementation(async function (job, ...rest) {
      // The first is slow, so any that did not wait for it would pass it.
      if (job.ticket === 'event 0') await sleep(50);
      await add.call(this, job, ...rest);
      added.push(job.ticket);
    });
    afterTest(() => spy.mockRestore());
    const tickets = Array.from({ length: 105 }, (_, index) => `event ${index}`);
    await inTransaction(async (submit) => {
      for (const ticket of tickets) await submit('sync', { key: 'order 1' }, { ticket });
    });
    await executor.status(tickets.at(-1));
    expect([added, await resilience.countBacklog()]).toEqual([tickets, 105]);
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
    const [source, redis] = [await typeOrmSource(dialect, database.port, 4), await startRedis()];
    afterTest(() => source.destroy());
    const query = (sql, values) => source.query(sql, values);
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
      expect(readFileSync('docs/durable-work/outbox.md', 'utf8')).toContain(sql);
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
      const mostRows = Math.max(...[...counts].map(([, rows]) => Number(rows)));
      expect(sql.includes('ticket') ? [0, 1] : [100]).toContain(mostRows);
    }
  });

  it('names the cause when query does not work, and not the table', async () => {
    const db = knexPool(dialect, database.port, 4);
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
    for (const tests of [testRecipes, testAmbientTransactions, testRelay]) tests(database);
  });
  describeWithDatabase('mariadb', testRelay);

  it('is needed by a submit that names a transaction', async () => {
    const { tools } = await startJobsApp((await startRedis()).url);
    await expect(tools.submit('charge', 1, { transaction: () => [] })).rejects.toThrow(
      'the queue has no outbox',
    );
    await expect(tools.submit('charge', 1, { transaction: {} })).rejects.toThrow('use a function');
  });
});
