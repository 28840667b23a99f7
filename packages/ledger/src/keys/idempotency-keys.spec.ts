import { describe, expect, it } from '@jest/globals';
import { Queue } from 'bullmq';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { afterTest, failureOf, outage, startServer, until } from '../../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../../libs/test-kit/src/jobs-app.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { connect, describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import { createFetch } from '../../../http/src/index.js';
import { CircuitBreaker, currentCall, Retry } from '../../../module/src/index.js';
import { deriveKey } from './idempotency-keys.js';
import { hashPayload } from './payload-hash.js';

class Guards {
  @Retry({ delay: 1, idempotent: true }) async retry(work) {
    return work();
  }
  @CircuitBreaker() async nested(_payload, work) {
    return work();
  }
  @Retry({ maxAttempts: 1, idempotencyKey: ({ payee }) => `pay-${payee}` }) async keyed(_payload, work) {
    return work();
  }
}

/** A bank that drops a request whose key it knows. `failures` are the statuses of chosen requests, after the payment. */
async function startBank(failures = {}) {
  const [server, paid] = [await startServer(), new Map()];
  server.always(({ headers, body }) => {
    if (!paid.has(headers['idempotency-key']) && failures[server.calls] !== 429)
      paid.set(headers['idempotency-key'], JSON.parse(body).payee);
    return { status: failures[server.calls] ?? 200, headers: { 'retry-after': '0' } };
  });
  const send = createFetch({ baseUrl: server.url, idempotencyKey: true });
  let clock = 0;
  const pay = (payee, { stamped, ...init } = {}) =>
    send('/payments', { method: 'POST', body: JSON.stringify({ payee, at: stamped && ++clock }), ...init });
  return { server, pay, paid: () => [...paid.values()] };
}

/** Pays whoever is not yet known to be paid. */
function payroll(pay) {
  const unpaid = ['ann', 'bob', 'cy'];
  return async () => {
    for (; unpaid.length > 0; unpaid.shift()) await pay(unpaid[0]);
  };
}

const startGuards = async () => (await startContext({ providers: [Guards] })).app.get(Guards);

const RUNNERS = {
  async 'a retry'() {
    const guards = await startGuards();
    return (work) =>
      guards.retry(work).then(
        () => 'succeeded',
        ({ message }) => message,
      );
  },
  async "a job's rounds"() {
    const jobs = await startJobsApp((await startRedis()).url);
    return async (work) => {
      jobs.payments.behave = () => work().then(() => 'done');
      const { state } = await jobs.reach((await jobs.tools.submit('sync')).ticket);
      return state === 'dead' ? (await jobs.deadLetters.list())[0].error.message : state;
    };
  },
};

describeWithRedis('idempotency keys', () => {
  describe.each(Object.entries(RUNNERS))('across %s', (_, startRunner) => {
    it('pay everyone once when the second payment gets a 503', async () => {
      const [run, bank] = [await startRunner(), await startBank({ 2: 503 })];
      expect([await run(payroll(bank.pay)), bank.paid()]).toEqual(['succeeded', ['ann', 'bob', 'cy']]);
    });

    it('fail clearly when a timestamp has changed, and skip or repeat nobody', async () => {
      const [run, bank] = [await startRunner(), await startBank({ 2: 503 })];
      expect(await run(payroll((payee) => bank.pay(payee, { stamped: true })))).toContain(
        'idempotency-key header of your own',
      );
      expect([bank.paid(), bank.server.calls]).toEqual([['ann', 'bob'], 2]);
    });

    it('never get a second one for a stamped POST that succeeded before a GET failed', async () => {
      const [run, bank, stock] = [await startRunner(), await startBank(), (await startServer()).next(503)];
      await run(() => bank.pay('ann', { stamped: true }).then(() => createFetch()(stock.url)));
      expect(bank.server.calls).toBe(1);
    });

    it('allow a new timestamp if the earlier request was turned away, or has a key of its own', async () => {
      const [run, throttled, own] = [
        await startRunner(),
        await startBank({ 1: 429 }),
        await startBank({ 1: 503 }),
      ];
      expect(await run(() => throttled.pay('ann', { stamped: true }))).toBe('succeeded');
      expect(await run(() => own.pay('ann', { stamped: true, headers: { 'idempotency-key': 'ann' } }))).toBe(
        'succeeded',
      );
      expect([throttled.paid(), own.paid()]).toEqual([['ann'], ['ann']]);
    });

    it('hold for a nested call, by its arguments or by its own key', async () => {
      const [run, guards] = [await startRunner(), await startGuards()];
      const [plain, stamped, keyed] = [
        await startBank({ 2: 503 }),
        await startBank({ 2: 503 }),
        await startBank({ 2: 503 }),
      ];
      const through = (bank, guard, stamp) =>
        payroll((payee) =>
          guards[guard]({ payee, at: stamp?.() }, () =>
            bank.pay(payee, { headers: { 'idempotency-key': currentCall().idempotencyKey } }),
          ),
        );
      expect(await run(through(plain, 'nested'))).toBe('succeeded');
      expect(await run(through(keyed, 'keyed', Math.random))).toBe('succeeded');
      expect(await run(through(stamped, 'nested', Math.random))).toContain('@Retry({ idempotencyKey');
      expect([plain, keyed, stamped].map((bank) => bank.paid().join())).toEqual([
        'ann,bob,cy',
        'ann,bob,cy',
        'ann,bob',
      ]);
    });
  });

  it('run each submission that a repeated loop was told is accepted', async () => {
    const [guards, jobs, tickets] = [await startGuards(), await startJobsApp((await startRedis()).url), []];
    await guards.retry(
      payroll(async (payee) => {
        const { ticket } = await jobs.tools.submit('charge', payee);
        if (tickets.push(ticket) === 2) throw outage();
      }),
    );
    for (const ticket of tickets) await jobs.reach(ticket);
    expect(jobs.payments.runs.map(({ args }) => args[0]).toSorted()).toEqual(['ann', 'bob', 'cy']);
  });

  it('stay numbered in a job of format 1 that had begun', async () => {
    const [redis, bank] = [await startRedis(), await startBank()];
    const queue = new Queue('breakwater', { connection: connect(redis), prefix: '{test}' });
    afterTest(() => queue.close());
    const jobId = `t-${Buffer.from('old').toString('base64url')}`;
    await queue.add(
      'sync',
      { format: 1, ticket: 'old', kind: 'tool', name: 'sync', args: [{}], idempotencyKey: 'k' },
      { jobId },
    );
    await queue.addJobLog(
      jobId,
      JSON.stringify({ type: 'began', unit: 'call', run: 'gone', at: Date.now() }),
    );
    const jobs = await startJobsApp(redis.url, { worker: false });
    jobs.payments.behave = () => undefined;
    const worker = await startJobsApp(redis.url);
    worker.payments.behave = () =>
      bank
        .pay('ann')
        .then(() => bank.pay('bob'))
        .then(() => 'done');
    await jobs.reach('old');
    const target = `POST ${bank.server.url}/payments`;
    expect(bank.server.requests.map(({ headers }) => headers['idempotency-key'])).toEqual(
      [0, 1].map((number) => deriveKey('k', target, number)),
    );
  });
});

it('gives the rest of a failed Promise.all the same key on every attempt', async () => {
  const [guards, bank, dead] = [
    await startGuards(),
    await startBank(),
    `http://127.0.0.1:${await freePort()}`,
  ];
  const tokens = (await startServer()).always({ delayMs: 50 });
  const later = (pay) =>
    fetch(tokens.url)
      .then((token) => token.json())
      .then(pay);
  const byHand = () => bank.pay('bob', { headers: { 'idempotency-key': currentCall().idempotencyKey } });
  const nested = () => guards.nested('cy', () => bank.pay('cy'));
  await failureOf(
    guards.retry(() =>
      Promise.all([fetch(dead), later(() => bank.pay('ann')), later(byHand), later(nested)]),
    ),
  );
  await until(() => bank.server.calls === 9);
  expect(bank.paid().toSorted()).toEqual(['ann', 'bob', 'cy']);
});

it('hashes forms, files, streams and instances by what they hold', () => {
  class Order {
    constructor(readonly id) {}
  }
  const form = (name, content) => {
    const data = new FormData();
    data.set('file', new Blob([content]), name);
    return data;
  };
  const cyclic = (id) => {
    const order = new Order(id);
    return Object.assign(order, { order });
  };
  const payloads = () =>
    [
      [form('a', '1'), form('b', '1'), form('a', '12')],
      [
        new Order(1),
        new Order(2),
        cyclic(1),
        cyclic(2),
        new Date(1),
        new Date(2),
        new Map([[1, 2]]),
        new Map([[1, 3]]),
      ],
      [
        Buffer.from('a'),
        Buffer.from('b'),
        'a',
        ['a', 'b'],
        ['ab'],
        1,
        '1',
        new URLSearchParams('a=1'),
        new Blob(['a']).stream(),
      ],
    ].flat();
  expect(payloads().map(hashPayload)).toEqual(payloads().map(hashPayload));
  expect(new Set(payloads().map(hashPayload)).size).toBe(payloads().length);
  expect(hashPayload({ a: 1, b: 2 })).toBe(hashPayload({ b: 2, a: 1 }));
});
