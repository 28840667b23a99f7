// One branch of a Promise.all, or of its kin, explains nothing for another.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import axios from 'axios';
import DataLoader from 'dataloader';
import pLimit from 'p-limit';
import PQueue from 'p-queue';
import Stripe from 'stripe';
import undici from 'undici';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import { afterTest, failureOf, gate, hang, refused } from '../../../../libs/test-kit/src/fixtures.js';
import { pgPool, SQL_CLIENTS } from '../../../../libs/test-kit/src/sql-clients.js';
import { createPolicy, detached, effect } from '../../../module/src/index.js';

function retrying() {
  const warnings = [];
  const logger = { warn: (message) => warnings.push(message) };
  const policy = createPolicy({ logger, retry: { delay: 1, maxAttempts: 2, budget: false } });
  afterTest(() => policy.dispose());
  async function runsOf(work) {
    let runs = 0;
    await failureOf(policy.execute(() => (runs++, work())));
    return runs;
  }
  return { policy, warnings, runsOf };
}

/** A GET of `/down` is answered 503, once `until` has resolved. One of `/silent` is never answered. */
async function startUpstream() {
  const server = createServer((request, response) => {
    if (request.url !== '/silent') void upstream.until.then(() => response.writeHead(503).end());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => (server.closeAllConnections(), server.close()));
  const url = `http://127.0.0.1:${server.address().port}`;
  const upstream = { url, until: Promise.resolve(), down: () => axios.get(`${url}/down`, { proxy: false }) };
  return upstream;
}

const rethrow = (outcomes) => Promise.reject(outcomes.find(({ reason }) => reason).reason);
const KIN = {
  all: (inputs) => Promise.all(inputs),
  race: (inputs) => Promise.race(inputs).then(() => inputs[0]),
  allSettled: (inputs) => Promise.allSettled(inputs).then(rethrow),
  any: (inputs) => Promise.any([Promise.resolve(), ...inputs]).then(() => inputs[0]),
};

describeWithDatabase('postgres', (database) => {
  function connect() {
    const pool = pgPool(database.port, 10);
    afterTest(() => pool.end());
    const insert = (name) => pool.query('insert into marks values ($1)', [name]);
    return { insert, select: () => pool.query('select 1') };
  }

  const DETOURS = {
    'a pause': (insert) => (name) => sleep(150).then(() => insert(name)),
    'a shared p-limit':
      (insert, limit = pLimit(1)) =>
      (name) =>
        limit(() => insert(name).then(() => sleep(15))),
    'a shared p-queue':
      (insert, queue = new PQueue({ concurrency: 1 })) =>
      (name) =>
        queue.add(() => insert(name).then(() => sleep(15))),
    'a shared DataLoader'(insert) {
      const batchScheduleFn = (dispatch) => sleep(150).then(dispatch);
      const loader = new DataLoader((names) => Promise.all(names.map(insert)), {
        cache: false,
        batchScheduleFn,
      });
      return (name) => loader.load(name);
    },
  };

  describe.each(Object.keys(KIN))('Promise.%s', (name) => {
    it.each(Object.keys(DETOURS))('inserts ten rows in ten calls, through %s', async (detour) => {
      const [{ runsOf }, { down }, writes] = [retrying(), await startUpstream(), []];
      const write = DETOURS[detour](connect().insert);
      const ids = '0123456789'.split('');
      await Promise.all(
        ids.map((id) => runsOf(() => KIN[name]([down(), writes[writes.push(write(id)) - 1]]))),
      );
      await Promise.all(writes);
      expect(await database.marks()).toEqual(ids);
    });

    it.each([
      ['ends in it', () => sleep(5)],
      ['reads after it', (select) => sleep(5).then(select)],
      [
        'makes a guarded call after it',
        (select) => sleep(5).then(() => createPolicy({ timeout: '1m' }).execute(select)),
      ],
    ])('sees the unseen wait of a branch that %s, while another waits for a GET', async (_, branch) => {
      const [{ runsOf, warnings }, upstream, { select }] = [retrying(), await startUpstream(), connect()];
      const work = () => KIN[name]([upstream.down(), (upstream.until = branch(select))]);
      expect([await runsOf(work), warnings]).toEqual([
        1,
        [expect.stringContaining('a wait that we cannot see')],
      ]);
    });

    it('sees the unseen wait of a branch that fails after it, when the method has already failed', async () => {
      const fail = () => Promise.reject(refused());
      expect(await retrying().runsOf(() => KIN[name]([fail(), sleep(20).then(fail)]))).toBe(1);
    });

    it('retries branches that only read, also in a row and through queues of their own', async () => {
      const [{ runsOf, warnings }, { down }, { select }] = [retrying(), await startUpstream(), connect()];
      const work = () => {
        const [limit, queue] = [pLimit(1), new PQueue({ concurrency: 1 })];
        const loader = new DataLoader((keys) => select().then(() => keys));
        const queued = [1, 2].flatMap((key) => [limit(select), queue.add(select), loader.load(key)]);
        return KIN[name]([down(), select().then(select).then(select), Promise.all([select(), 1]), ...queued]);
      };
      const runs = await Promise.all(Array.from({ length: 10 }, () => runsOf(work)));
      expect([runs, warnings]).toEqual([Array(10).fill(2), []]);
    });
  });

  it.each(Object.keys(SQL_CLIENTS.postgres))(
    'retries reads and transactions of %s side by side',
    async (name) => {
      const db = await SQL_CLIENTS.postgres[name](database.port, 2);
      afterTest(() => db.close());
      const select = () => db.query('select 1');
      await select();
      // Only now, since an ORM loads its pool late, and under Jest a new policy is what looks for it.
      const [{ runsOf, warnings }, { down }] = [retrying(), await startUpstream()];
      const work = () =>
        KIN.allSettled([down(), select().then(select), db.transaction((query) => query('select 1'))]);
      const runs = await Promise.all(Array.from({ length: 5 }, () => runsOf(work)));
      expect([runs, warnings]).toEqual([Array(5).fill(2), []]);
    },
  );

  it('lets no read that was not awaited explain a wait', async () => {
    const [{ runsOf }, upstream, { select }, slow] = [retrying(), await startUpstream(), connect(), gate()];
    upstream.until = slow.promise;
    async function work() {
      const forgotten = upstream.down();
      await sleep(5);
      await select();
      slow.open();
      await forgotten;
    }
    expect(await runsOf(work)).toBe(1);
  });

  it.each([
    [
      'wrote',
      ({ insert }, failed) => failed.then(() => sleep(20)).then(() => insert('one')),
      /an INSERT \(marks\), while a branch of Promise.all \(input\[1\]\) was/,
    ],
    [
      'waited',
      (_, failed) => failed.then(() => sleep(20)),
      /cannot see, in a branch of Promise.all \(input\[1\]\)/,
    ],
    ['never ends', hang, /a branch of Promise.all \(input\[1\]\) that it began had not ended/],
  ])('names a branch that %s', async (_, branch, warning) => {
    const [{ runsOf, warnings }, { down }, db] = [retrying(), await startUpstream(), connect()];
    const work = (get = down()) => Promise.all([get, branch(db, failureOf(get))]);
    expect([await runsOf(work), warnings]).toEqual([1, [expect.stringMatching(warning)]]);
  });

  it('retries after a nested guarded call that did nothing', async () => {
    const [{ runsOf }, nested, pool] = [
      retrying(),
      createPolicy({ retry: {} }),
      pgPool(database.proxy.port, 1),
    ];
    afterTest(() => pool.end());
    async function work() {
      await nested.execute(() => 'cached');
      database.proxy.cut('before', /select/);
      await pool.query('select 1');
    }
    expect(await runsOf(work)).toBe(2);
  });
});

it.each([
  ['a race with a detached timer', ({ down }) => Promise.race([down(), detached(hang)])],
  [
    "a client's own race with a timer",
    ({ url, down }) =>
      Stripe.createFetchHttpClient()
        .constructor.makeFetchWithRaceTimeout(fetch)(url, {}, 60_000)
        .then(({ requestTimeout }) => (requestTimeout.release(), down())),
  ],
  ['a detached branch that never ends', ({ down }) => Promise.all([down(), detached(hang)])],
  [
    'a read after a detached pause',
    ({ down }) => Promise.all([down(), detached(() => sleep(20)).then(down)]),
  ],
  [
    'an effect that is refused',
    ({ down }) =>
      Promise.all([
        down(),
        effect(() =>
          Promise.all([sleep(5), 1])
            .then(down)
            .catch(() => Promise.reject(refused())),
        ),
      ]),
  ],
  [
    "a GET that meets its client's timeout",
    ({ url }) => Promise.all([axios.get(`${url}/silent`, { timeout: 50, proxy: false }), 1]),
  ],
])('retries %s', async (_, work) => {
  const [{ runsOf, warnings }, upstream] = [retrying(), await startUpstream()];
  expect([await runsOf(() => work(upstream)), warnings]).toEqual([2, []]);
});

it('does not retry while the loser of a race may yet write', async () => {
  const [{ runsOf, warnings }, { down }] = [retrying(), await startUpstream()];
  expect(await runsOf(() => Promise.race([down(), hang()]))).toBe(1);
  expect(warnings).toEqual([expect.stringContaining('a branch of Promise.race (input[1])')]);
});

it.each([
  ['fetch', fetch],
  ['undici', undici.request],
])("takes no Promise.all of %s's own pool for the method's", async (_, send) => {
  const [{ runsOf }, url] = [retrying(), `http://127.0.0.1:${await freePort()}`];
  const runs = await Promise.all(Array.from({ length: 10 }, () => runsOf(() => send(url))));
  expect(runs).toEqual(Array(10).fill(2));
});

describe.each(Object.keys(KIN))('in a guarded method, Promise.%s', (name) => {
  /** All that an app can observe of it. */
  async function observe() {
    const log = [];
    const note = (label, promise) =>
      promise.then(
        (value) => log.push([label, value]),
        (error) => log.push([label, String(error)]),
      );
    // oxlint-disable-next-line unicorn/no-thenable
    const lazy = { then: (resolve) => resolve(log.push('adopted')) };
    class Subclass extends Promise {}
    function* failing() {
      yield Promise.reject(new Error('input'));
      throw new Error('iterator');
    }
    const results = [
      Promise[name]([lazy, Promise.resolve(1), 2, Subclass.resolve(3)]),
      Promise[name](new Set([Promise.reject(new Error('first')), Promise.reject(new Error('second'))])),
      Promise[name](failing()),
      Promise[name](5),
      Subclass[name]([Promise.resolve(1), 2]),
    ];
    log.push(results.map(({ constructor }) => [constructor === Promise, constructor === Subclass]));
    const noted = results.map((result, at) => note(at, result));
    for (let tick = 0; tick < 10; tick++) log.push(await tick);
    for (const each of noted) await each;
    return log;
  }

  it('gives the same results in the same order', async () => {
    const plain = await observe();
    expect(await retrying().policy.execute(observe)).toEqual(plain);
  });
});

it('keeps the callers of a Promise.all in an async stack trace', async () => {
  async function branch() {
    await sleep(1);
    return new Error('here').stack;
  }
  async function caller() {
    const [stack] = await Promise.all([branch(), 1]);
    return stack;
  }
  expect(await retrying().policy.execute(caller)).toMatch(/at (async )?caller /);
});
