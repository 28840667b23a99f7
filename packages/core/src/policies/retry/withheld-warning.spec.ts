// Each warning names its step, and each fix that it offers is tried.
import { describe, expect, it } from '@jest/globals';
import { InternalServerErrorException } from '@nestjs/common';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { freePort } from '../../../../../libs/servers/src/free-port.js';
import { describeWithDatabase } from '../../../../../libs/test-kit/src/databases.js';
import {
  afterTest,
  failureOf,
  outage,
  refused,
  startServer,
  unseenWait,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { pgPool } from '../../../../../libs/test-kit/src/sql-clients.js';
import { createPolicy, detached, effect } from '../../../../module/src/index.js';

async function explain(work, options = {}) {
  const [warnings, events] = [[], []];
  const logger = { warn: (message) => warnings.push(message) };
  const policy = createPolicy({ name: 'pay', logger, ...options, retry: { delay: 1, ...options.retry } });
  policy.onEvent(({ type, reason, seen }) => type === 'retry-withheld' && events.push([reason, seen]));
  let runs = 0;
  await failureOf(policy.execute(() => (runs++, work())));
  const warning = warnings.join('\n');
  const fixes = ['idempotent', 'detached', 'effect', 'method of its own'].filter((fix) =>
    warning.includes(fix),
  );
  return { warning, events, runs, fixes };
}

const refusedGet = async () => fetch(`http://127.0.0.1:${await detached(freePort)}`);

describeWithDatabase('postgres', (database) => {
  const INSERT = sql`insert into marks values ('one')`;
  const LOCK = sql`select 1 from accounts where id = 1 for update nowait`;

  async function start() {
    const [pool, holder] = [pgPool(database.proxy.port, 2), await database.session()];
    afterTest(() => Promise.all([pool.end(), holder.end()]));
    await holder.rows("create or replace function total() returns int language sql as 'select 1'");
    await holder.rows('begin; select 1 from accounts for update');
    return drizzle(pool);
  }

  it('a write that is itself the failure is offered only idempotent, which works', async () => {
    const db = await start();
    const lost = () => (database.proxy.cut('after', /insert/), db.execute(INSERT));
    expect(await explain(lost)).toMatchObject({
      warning: expect.stringContaining('an INSERT (marks)'),
      fixes: ['idempotent'],
    });
    expect((await explain(lost, { idempotent: true })).runs).toBe(3);
  });

  it('so is a COMMIT whose answer was lost', async () => {
    const db = await start();
    database.proxy.cut('after', /commit/);
    const { warning, fixes } = await explain(() =>
      db.transaction((transaction) => transaction.execute(INSERT)),
    );
    expect([warning, fixes]).toEqual([expect.stringContaining('a COMMIT (marks)'), ['idempotent']]);
  });

  it('a commit and then a failure is told to move the step that failed, which is named', async () => {
    const db = await start();
    const { warning, fixes } = await explain(() =>
      db.transaction((transaction) => transaction.execute(INSERT)).then(refusedGet),
    );
    expect([warning, fixes]).toEqual([
      expect.stringMatching(/a COMMIT.*a GET \(http:..127/),
      ['method of its own'],
    ]);
  });

  it('a POST before a transaction that fails is told to move the whole transaction', async () => {
    const [db, server] = [await start(), await startServer()];
    const work = () =>
      fetch(server.url, { method: 'POST' }).then(() =>
        db.transaction((transaction) => transaction.execute(LOCK)),
      );
    const { warning, events } = await explain(work);
    expect([warning, events]).toEqual([
      expect.stringContaining('the whole transaction that failed'),
      [['write-begun', 'a POST']],
    ]);
  });

  it("a function of the app's is offered detached, which works on a query builder", async () => {
    const db = await start();
    const total = () => db.execute(sql`select total()`);
    expect((await explain(() => total().then(refusedGet))).warning).toMatch(
      /If that function only reads, wrap it in detached/,
    );
    expect((await explain(() => detached(total).then(refusedGet))).runs).toBe(3);
  });

  it('a gap is placed between its neighbours, and detached mends it', async () => {
    const db = await start();
    const around = (wait) => () =>
      db
        .execute(sql`select 1`)
        .then(wait)
        .then(refusedGet);
    const { warning, events, fixes } = await explain(() =>
      db
        .execute(sql`select 1`)
        .then(unseenWait)
        .then(() => db.execute(LOCK)),
    );
    expect([warning, events, fixes]).toEqual([
      expect.stringContaining('after a query and before a wait for a connection'),
      [['unseen-wait', 'a wait that we cannot see']],
      ['detached', 'method of its own'],
    ]);
    expect((await explain(around(() => detached(unseenWait)))).runs).toBe(3);
  });
});

describe('an unwatched client', () => {
  const send = (error) => () => unseenWait().then(() => (error ? Promise.reject(error) : 'sent'));

  it('that fails is offered effect', async () => {
    expect(await explain(send(refused()))).toMatchObject({ runs: 1, fixes: ['detached', 'effect'] });
  });

  it('in effect() is retried only if its error shows that it did nothing', async () => {
    class Busy extends Error {}
    const classifiers = [
      (error) => (error instanceof Busy ? { decision: 'RETRYABLE', delivery: 'rejected' } : undefined),
    ];
    const server = await startServer();
    const runsOf = async (work) => (await explain(work, { classifiers })).runs;
    expect({
      refused: await runsOf(() => effect(send(refused()))),
      classified: await runsOf(() => effect(send(new Busy()))),
      lost: await runsOf(() => effect(send(outage()))),
      sent: await runsOf(() => effect(send()).then(refusedGet)),
      notAwaited: await runsOf(() => (void effect(send()), refusedGet())),
      seenInside: await runsOf(() => effect(() => fetch(server.url, { method: 'POST' }).then(refusedGet))),
    }).toEqual({ refused: 3, classified: 3, lost: 1, sent: 1, notAwaited: 1, seenInside: 1 });
    expect(await effect(send())).toBe('sent');
  });
});

it.each([{}, { retryOn: () => undefined }])(
  'advises nothing that would repeat every Error, under %j',
  async (retry) => {
    const { warning } = await explain(() => Promise.reject(new Error('odd')), { retry });
    expect(warning).toContain('throw an InfrastructureException with it as the cause');
    expect(warning).not.toMatch(/retryOn|idempotent/);
  },
);

it('does not quote a function that it has no source of', async () => {
  const { warning } = await explain(() => Promise.reject(outage()), { retry: { retryOn: () => true } });
  expect(warning).toContain('write idempotent: true in its @Retry');
});

it('says that a bare 500 has lost its cause', async () => {
  const { warning, events } = await explain(() => Promise.reject(new InternalServerErrorException()));
  expect([events[0][0], warning]).toEqual(['unrecognised', expect.stringContaining('{ cause: error }')]);
});
