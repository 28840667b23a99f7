import { afterAll, beforeAll, beforeEach, expect, it, jest } from '@jest/globals';
import { BusinessException } from 'nestjs-breakwater';
import pg from 'pg';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { afterTest, failureOf, gate, refused, sleep, until } from '../../../../libs/test-kit/src/fixtures.js';
import { jobsAt, startJobsApp } from '../../../../libs/test-kit/src/jobs-app.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithPgbouncer, startPgbouncer } from '../../../../libs/test-kit/src/pgbouncer.js';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { Database } from '../connection/database.js';
import { postgresJobs, postgresStore } from '../index.js';
import { JobConnection } from './job-connection.js';
import { listenForJobs } from './job-listener.js';

const step = (input, needs) => ({ tool: 'charge', input, needs });
const plans = {
  chain: () => ({
    steps: { a: step(1), b: step(2, ['a']), c: step(3, ['b']), d: step(4, ['c']), e: step(5, ['d']) },
  }),
};

/** The text of each statement that pg sends from now on. */
function recordStatements() {
  const spy = jest.spyOn(pg.Client.prototype, 'query');
  afterTest(() => spy.mockRestore());
  return () => spy.mock.calls.map(([sql]) => sql);
}

it.each([
  [{ connection: 'redis://queue', prefix: 'a' }, 'postgresJobs: connection'],
  [{ connection: 'postgres://db/shop' }, 'postgresJobs: prefix'],
  [{ connection: 'postgres://db/shop', prefix: 'a', concurency: 1 }, 'use concurrency'],
])('postgresJobs refuses %j', (options, message) => {
  expect(() => postgresJobs(options)).toThrow(message);
});

describeWithPostgres('postgresJobs', () => {
  let postgres, url;
  const urlAt = (port) => `postgres://test@127.0.0.1:${port}/postgres`;
  beforeAll(async () => {
    postgres = await startPostgres('fsync=on');
    url = urlAt(postgres.port);
  });
  beforeEach(() => postgres.pool.query('drop schema if exists breakwater cascade'));
  afterAll(() => postgres.stop());

  const column = async (sql) => (await postgres.pool.query({ text: sql, rowMode: 'array' })).rows.flat();
  const listeners = () =>
    column("select pid from pg_stat_activity where query like 'listen %' and state = 'idle'");

  async function startProxy() {
    const proxy = await CuttingProxy.start(postgres.port);
    afterTest(() => proxy.stop());
    return proxy;
  }

  it('keeps NUL, lone surrogates and the order of keys, and takes any ticket and prefix as text', async () => {
    const odd = `\0 \ud800 \\u0000 '); drop schema breakwater; -- $1 {"a",NULL}`;
    const input = { z: odd, [odd]: 1, a: [] };
    const options = { prefix: odd.replaceAll(' ', ''), behave: ({ args }) => args[0] };
    const [{ tools, reach }, other] = [await startJobsApp(url, options), await startJobsApp(url)];
    for (const ticket of [odd, odd.replace('\ud800', '\ud801')]) {
      await tools.submit('charge', { ...input, ticket }, { ticket });
      expect(JSON.stringify((await reach(ticket)).result)).toBe(JSON.stringify({ ...input, ticket }));
    }
    expect((await failureOf(other.tools.status(odd))).code).toBe('UNKNOWN_TICKET');
  });

  it('writes twice for a job and six times for a plan of five steps', async () => {
    const [{ tools, payments }, statements] = [await startJobsApp(url, { plans }), recordStatements()];
    const writes = () => statements().filter((sql) => /append_job_lines/.test(sql)).length;
    const areOver = async () =>
      (await column("select id from breakwater.job_states where state <> 'finished'")).length === 0;
    await tools.submit('charge');
    await until(areOver);
    expect(writes()).toBe(2);
    await tools.submitPlan('chain');
    await until(areOver);
    expect([writes(), payments.runs.length]).toEqual([2 + 6, 1 + 5]);
  });

  it('makes at most three queries a second when idle, with the store; an idle outbox makes fewer than two', async () => {
    const outboxQuery = jest.fn((sql, values) => postgres.pool.query(sql, values));
    await startContext({
      resilience: {
        store: postgresStore({ connection: url, prefix: 'test' }),
        jobs: jobsAt(url, { outbox: { dialect: 'postgres', query: outboxQuery } }),
      },
    });
    // The first cleanings are the last of the start's work.
    const statements = recordStatements();
    await until(
      () => /delete from breakwater.records/.test(statements()) && /delete_jobs/.test(statements()),
    );
    outboxQuery.mockClear();
    const [before, startedAt] = [statements().length, performance.now()];
    await sleep(3_000);
    const [seconds, outboxQueries] = [(performance.now() - startedAt) / 1_000, outboxQuery.mock.calls.length];
    expect((statements().length - before - outboxQueries) / seconds).toBeLessThanOrEqual(3);
    expect(outboxQueries / seconds).toBeLessThan(2);
    expect(statements().slice(before).join()).toContain('exchange_jobs');
  });

  it('has only the rows of its dead letter once a thousand jobs and plans have come and gone', async () => {
    const { tools, payments, reach } = await startJobsApp(url, {
      plans,
      concurrency: 50,
      keepFinishedFor: 1,
    });
    const sizes = () =>
      column(
        ['jobs', 'job_states', 'job_lines']
          .map((table) => `select count(*)::int from breakwater.${table}`)
          .join(' union all '),
      );
    payments.behave = ({ args }) =>
      args[0] === 'bad' ? Promise.reject(new BusinessException('BAD', 'No')) : 'done';
    await reach((await tools.submit('charge', 'bad')).ticket);
    const before = await sizes();
    for (let batch = 0; batch < 20; batch++)
      await Promise.all([
        tools.submitPlan('chain'),
        ...Array.from({ length: 50 }, () => tools.submit('charge')),
      ]);
    await until(async () => String(await sizes()) === String(before));
    expect([before, payments.runs.length]).toEqual([[1, 1, 3], 1 + 20 * (5 + 50)]);
  });

  it("hears of another process's job, also after its connection was lost", async () => {
    const { tools } = await startJobsApp(url, { worker: false });
    const connection = new JobConnection(new Database({ connection: url }, 'test'), 'test', () => undefined);
    const [stopping, onHint] = [new AbortController(), jest.fn()];
    connection.onHint.add(onHint);
    const listening = listenForJobs(connection, stopping.signal);
    afterTest(() => stopping.abort());
    for (const hints of [1, 3]) {
      await until(() => onHint.mock.calls.length === hints);
      await tools.submit('charge');
      await until(() => onHint.mock.calls.length === hints + 1);
      await column(`select pg_terminate_backend(${(await listeners())[0]})`);
    }
    stopping.abort();
    await listening;
    expect(onHint).toHaveBeenCalledTimes(4);
  });

  it.each([
    ['the job', /add_job\(\$/],
    ['the start of its first step', /began/],
    ['the end of a step and the start of the next', /ended.*began/s],
    ['its last entry', /closed/],
    ['its result', /exchange_jobs.*finished/s],
  ])('runs each step of a plan once, though the answer to %s is lost', async (_, pattern) => {
    const proxy = await startProxy();
    const { tools, payments, reach } = await startJobsApp(urlAt(proxy.port), { plans });
    const statements = recordStatements();
    proxy.cut('after', pattern);
    const { result } = await reach((await tools.submitPlan('chain')).ticket);
    expect([result.status, payments.runs.map(({ args }) => args[0])]).toEqual(['succeeded', [1, 2, 3, 4, 5]]);
    // A new connection reads the server's settings first.
    await until(() => statements().some((sql) => /server_encoding/.test(sql)));
  });

  it('loses no call and repeats none when the server restarts under a running one', async () => {
    const held = gate();
    const { tools, payments, reach } = await startJobsApp(url, {
      lockDuration: '1s',
      behave: () => held.promise,
    });
    const { ticket } = await tools.submit('charge');
    await until(() => payments.runs.length > 0);
    afterTest(() => postgres.startAgain());
    await postgres.shutDown();
    held.open('done');
    expect(await failureOf(tools.submit('charge', 2, { ticket: 'b' }))).toMatchObject({
      name: 'QueueUnavailableException',
      ticket: 'b',
    });
    await postgres.startAgain();
    expect([await reach(ticket, ['succeeded']), payments.runs.length]).toEqual([
      { state: 'succeeded', result: 'done' },
      1,
    ]);
  });

  it('fails a submit with its ticket while the server is frozen, and still closes', async () => {
    const { tools, close } = await startJobsApp(url, { prefix: 'frozen' });
    afterTest(() => postgres.thaw());
    postgres.freeze();
    const [error] = await Promise.all([
      failureOf(tools.submit('charge', 1, { ticket: 'a' })),
      sleep(100).then(close),
    ]);
    expect(error).toMatchObject({ name: 'QueueUnavailableException', ticket: 'a' });
  });

  it('starts while the server cannot be reached, says so, and works once it can', async () => {
    const proxy = await startProxy();
    proxy.cutEvery('before', /user/);
    const { tools, reach, logs } = await startJobsApp(urlAt(proxy.port));
    expect(logs.warnings.join()).toMatch(/postgresJobs: PostgreSQL at .* cannot be reached/);
    proxy.forgetCuts();
    expect((await reach((await tools.submit('charge')).ticket)).state).toBe('succeeded');
  });

  it('does not start on a wrong database, without its schema, or with fsync off unless it is volatile', async () => {
    await expect(startJobsApp(`${url}_typo`)).rejects.toThrow('create the database');
    await expect(startJobsApp(url, { migrate: false })).rejects.toThrow('create table breakwater.job_states');
    const forgetful = await startPostgres();
    afterTest(() => forgetful.stop());
    await expect(startJobsApp(urlAt(forgetful.port))).rejects.toThrow(/fsync off.*volatile: true/);
    await startJobsApp(urlAt(forgetful.port), { volatile: true });
  });

  it('needs no right but to use the tables', async () => {
    await (await startJobsApp(url)).close();
    await postgres.pool.query(`create role app login; grant usage on schema breakwater to app;
      grant select, insert, update, delete on all tables in schema breakwater to app`);
    const { tools, reach, payments } = await startJobsApp(url.replace('test@', 'app@'), { plans });
    payments.behave = () => (payments.runs.length === 2 ? Promise.reject(refused()) : 'done');
    expect((await reach((await tools.submitPlan('chain')).ticket)).result.status).toBe('succeeded');
  });

  describeWithPgbouncer('behind PgBouncer in transaction mode', () => {
    it('runs each job, plan and callback of another process once, and leaves no LISTEN on a pooled session', async () => {
      const [pooled, statements] = [
        urlAt(await startPgbouncer(postgres.port, { default_pool_size: 2 })),
        recordStatements(),
      ];
      const [web, ...workers] = await Promise.all(
        [false, true, true].map((worker) => startJobsApp(pooled, { plans, worker })),
      );
      const runs = () => workers.flatMap(({ payments }) => payments.runs);
      const submitted = await Promise.all([
        web.tools.submit('render'),
        web.tools.submitPlan('chain'),
        ...Array.from({ length: 30 }, (_, index) => web.tools.submit('charge', index)),
      ]);
      await web.reach(submitted[0].ticket, ['waiting']);
      await web.tools.complete(runs().find(({ tool }) => tool === 'render').callbackToken);
      for (const { ticket } of submitted) expect((await web.reach(ticket)).state).toBe('succeeded');
      expect(runs()).toHaveLength(1 + 5 + 30);
      expect(statements().filter((sql) => /^listen|pg_backend_pid/.test(sql))).toEqual(
        Array(2).fill('select pg_backend_pid() as pid'),
      );
    });
  });
});
