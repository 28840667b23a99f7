import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { applyDecorators, Controller, Get, Inject, Injectable, Post } from '@nestjs/common';
import {
  Bulkhead,
  CircuitBreaker,
  Coalesce,
  currentCall,
  Fallback,
  ResilienceService,
  Resilient,
  Retry,
  Timeout,
} from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { afterTest, gate, sleep, startServer, until, watch } from '../../../libs/test-kit/src/fixtures.js';
import { startMailbox } from '../../../libs/test-kit/src/mail.js';
import { ADAPTERS, startApp, startContext } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';

/** The clock runs, and the test can also move it on. */
const takeClock = () =>
  jest.useFakeTimers({ advanceTimers: true, doNotFake: ['nextTick', 'queueMicrotask', 'setImmediate'] });
afterEach(() => void jest.useRealTimers());

/** An app whose route runs `handle`, which is given two methods that have the decorators and run what they get. */
async function serving(decorators, handle, { resilience = {}, adapter = 'express' } = {}) {
  @Injectable()
  class Client {
    @applyDecorators(...decorators) async run(work) {
      return work();
    }
    @applyDecorators(...decorators) async nested(work) {
      return work();
    }
  }
  @Controller()
  class Routes {
    constructor(@Inject(Client) private readonly client) {}
    @Post() run() {
      const { client } = this;
      return handle(client.run.bind(client), client.nested.bind(client));
    }
  }
  const served = await startApp(adapter, { controllers: [Routes], providers: [Client], resilience });
  takeClock();
  return {
    ...served,
    failures: () =>
      served.app
        .get(ResilienceService)
        .snapshot()
        .circuits.map(({ calls, failures }) => [calls, failures]),
    call: (init = {}) => served.get('/', { method: 'POST', ...init }),
  };
}

/** A server that answers when the test says so. */
async function startSlowServer() {
  const [arrived, answer] = [gate(), gate()];
  const server = createServer((_request, response) => {
    arrived.open();
    void answer.promise.then(() => response.end());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const send = (method) =>
    fetch(url, { method, signal: currentCall().signal }).then((response) => response.text());
  return {
    url,
    arrived: arrived.promise,
    answer: answer.open,
    charge: () => send('POST'),
    read: () => send('GET'),
  };
}

const pass = (ms) => jest.advanceTimersByTime(ms);
const times = (count, call) => Promise.all(Array.from({ length: count }, (_, index) => call(index)));

it.each([
  ['POST', 1],
  ['GET', 0],
])('warns only of a write by a method that was cut off while it read (%s)', async (method, warnings) => {
  const [slow, api, ended] = [await startSlowServer(), await startServer(), gate()];
  const work = async () => {
    await (await fetch(slow.url)).text();
    await (await fetch(api.url, { method })).text();
    setImmediate(ended.open);
  };
  const { call, logs } = await serving([Retry()], (run) => run(work));
  const response = call();
  await slow.arrived;
  pass(30_000);
  const { status } = await response;
  slow.answer();
  await ended.promise;
  const late = logs.warnings.filter((line) => line.includes('ran on and may have written'));
  expect([status, api.calls, late.length]).toEqual([504, 1, warnings]);
});

describe('a bulkhead with no number', () => {
  it('sends all of 100 mails, 30 at a time', async () => {
    const mailbox = await startMailbox();
    let [running, most] = [0, 0];
    const send = async (index) => {
      most = Math.max(most, ++running);
      await mailbox.send(`user${index}@example.com`);
      running -= 1;
    };
    const { call } = await serving([Bulkhead()], (run) => times(100, (index) => run(() => send(index))));
    jest.useRealTimers();
    const { status } = await call();
    expect([status, mailbox.delivered.length, new Set(mailbox.delivered).size, most]).toEqual([
      201, 100, 100, 30,
    ]);
  });

  it.each([
    ['a name', [Bulkhead({ name: 'mail' })], {}, 40],
    ['a named policy', [Resilient('mail')], { policies: { mail: { bulkhead: {} } } }, 40],
    ['a named number', [Resilient('mail')], { policies: { mail: { bulkhead: { maxConcurrent: 5 } } } }, 5],
    ['a number in defaults', [Bulkhead()], { defaults: { bulkhead: { maxConcurrent: 5 } } }, 5],
    ['a fallback', [Bulkhead(), Fallback({ value: 'busy' })], {}, 30],
  ])('with %s, makes the right share of 40 requests', async (_, decorators, resilience, made) => {
    const api = await startServer();
    const post = () => fetch(api.url, { method: 'POST' }).then((response) => response.text());
    const handle = (run) => times(40, () => run(post).catch(() => undefined));
    await (await serving(decorators, handle, { resilience })).call();
    expect(api.calls).toBe(made);
  });

  it('lets streams wait for the end of earlier ones, and a coalesced call borrow a slot', async () => {
    @Injectable()
    class Feed {
      running = 0;
      most = 0;
      @Bulkhead({ name: 'feed' }) async *pages(id) {
        this.most = Math.max(this.most, ++this.running);
        await sleep(1);
        yield await this.page(id);
        this.running -= 1;
      }
      @Coalesce({ key: (id) => String(id) }) @Bulkhead({ name: 'feed' }) async page(id) {
        return id;
      }
    }
    const feed = (await startContext({ providers: [Feed] })).app.get(Feed);
    const read = [];
    await times(50, async (id) => {
      for await (const page of feed.pages(id)) read.push(page);
    });
    expect([new Set(read).size, feed.most]).toEqual([50, 30]);
  });
});

describeWithPostgres('with orders in PostgreSQL', () => {
  let postgres;
  beforeAll(async () => void (postgres = await startPostgres()));
  afterAll(() => postgres.stop());
  beforeEach(() => postgres.pool.query('drop table if exists orders; create table orders (id serial)'));

  const save = async (client = postgres.pool) => {
    await client.query('insert into orders default values');
  };
  const orders = async () => (await postgres.pool.query('select id from orders')).rowCount;
  async function inTransaction(work) {
    const client = await postgres.pool.connect();
    try {
      await client.query('begin');
      await work(client);
      await client.query('commit');
    } finally {
      client.release(true);
    }
  }

  it('a call in a transaction does not wait for a full bulkhead', async () => {
    const others = gate();
    const { call } = await serving([Bulkhead()], async (run) => {
      const holders = times(30, () => run(() => others.promise));
      await inTransaction((client) => run(() => save(client)));
      others.open();
      await holders;
    });
    expect([(await call()).status, await orders()]).toEqual([201, 1]);
  });

  describe('the default timeout', () => {
    it.each(ADAPTERS)(
      'lets a charge of 31 s end and its order be saved, as one failure (%s)',
      async (adapter) => {
        const bank = await startSlowServer();
        const handle = (run) => run(bank.charge).then(() => save());
        const { call, logs, failures } = await serving([CircuitBreaker()], handle, { adapter });
        const response = call();
        await bank.arrived;
        pass(31_000);
        expect(failures()).toContainEqual([1, 1]);
        bank.answer();
        expect([(await response).status, await orders()]).toEqual([201, 1]);
        expect(failures()).toContainEqual([1, 1]);
        expect(logs.warnings).toEqual([
          expect.stringMatching(/Client.run has run for 30 s. It or its caller has begun a write/),
        ]);
      },
    );

    it('counts one failure for a charge below two calls of one circuit', async () => {
      const bank = await startSlowServer();
      const handle = (run, nested) => run(() => nested(bank.charge)).then(() => save());
      const { call, failures } = await serving([Retry(), CircuitBreaker({ name: 'bank' })], handle);
      const response = call();
      await bank.arrived;
      pass(31_000);
      bank.answer();
      expect([(await response).status, await orders(), failures()]).toEqual([201, 1, [[1, 1]]]);
    });

    it("sees a write in a nested call's open transaction", async () => {
      const api = await startSlowServer();
      const work = () => inTransaction((client) => save(client).then(api.read));
      const { call } = await serving([Retry()], (run, nested) => run(() => nested(work)).then(() => save()));
      const response = call();
      await api.arrived;
      pass(31_000);
      api.answer();
      expect([(await response).status, await orders()]).toEqual([201, 2]);
    });

    it('lets a nested read of 31 s end between two writes of its caller', async () => {
      const api = await startSlowServer();
      const handle = (run, nested) =>
        run(async () => {
          await save();
          await nested(api.read);
          await save();
        });
      const response = (await serving([Retry()], handle)).call();
      await api.arrived;
      pass(31_000);
      api.answer();
      expect([(await response).status, await orders()]).toEqual([201, 2]);
    });

    it('does not take a GET handler that writes for idempotent', async () => {
      const bank = await startSlowServer();
      @Controller()
      class Links {
        @Get() @CircuitBreaker() async confirm() {
          await bank.charge();
          await save();
        }
      }
      const { get } = await startApp('express', { controllers: [Links] });
      takeClock();
      const response = get('/');
      await bank.arrived;
      pass(31_000);
      bank.answer();
      expect([(await response).status, await orders()]).toEqual([200, 1]);
    });

    it('cuts a write off after 5 minutes', async () => {
      const bank = await startSlowServer();
      let signal;
      const charge = () => ((signal = currentCall().signal), bank.charge());
      const { call } = await serving([CircuitBreaker()], (run) => run(charge));
      const response = call();
      await bank.arrived;
      pass(280_000);
      expect(signal.aborted).toBe(false);
      pass(20_000);
      expect([signal.reason.message, (await response).status]).toEqual([
        expect.stringContaining('300000 ms'),
        504,
      ]);
    });

    it.each([
      ['a read', [CircuitBreaker()], 'read', {}],
      ['an idempotent write', [Retry({ idempotent: true, maxAttempts: 1 })], 'charge', {}],
      ['a write with a fallback', [CircuitBreaker(), Fallback({ value: 'later' })], 'charge', {}],
      ["a write under the user's own limit", [Timeout('30s')], 'charge', {}],
      ['a write under a limit in defaults', [CircuitBreaker()], 'charge', { defaults: { timeout: '30s' } }],
    ])('still cuts off %s at 30 s', async (_, decorators, request, resilience) => {
      const api = await startSlowServer();
      let signal;
      const work = () => ((signal = currentCall().signal), api[request]());
      const response = (await serving(decorators, (run) => run(work), { resilience })).call();
      await api.arrived;
      pass(30_000);
      expect(signal.reason.message).toContain('within 30000 ms');
      await response;
    });

    it.each([
      ['ends once the request has been answered', false, 'resolved', 1],
      ['holds if the client only hung up', true, 'rejected', 0],
    ])('%s', async (_, hangsUp, state, saved) => {
      const [api, client] = [await startSlowServer(), new AbortController()];
      let work;
      const { call, app } = await serving([CircuitBreaker()], (run) => {
        const outcome = run(() => api.read().then(() => save()));
        work = watch(outcome);
        return hangsUp ? outcome : 'accepted';
      });
      const left = once(app.getHttpServer(), 'request').then(([, response]) => once(response, 'close'));
      watch(call({ signal: client.signal }));
      await api.arrived;
      if (hangsUp) client.abort();
      await left;
      pass(600_000);
      api.answer();
      await until(() => work.state !== 'pending');
      expect([work.state, await orders()]).toEqual([state, saved]);
    });
  });

  describe("a caller's deadline that passes during a read", () => {
    const send = createFetch();
    const deafRead = (api) => fetch(api.url).then((response) => response.text());
    const charge = (bank, signal) => fetch(bank.url, { method: 'POST', signal });
    // prettier-ignore
    it.each([
      ['both, if the read ignores the signal', 1, ({ api, bank }) => deafRead(api).then(() => charge(bank))],
      ['both, if only the charge has the signal', 1, ({ api, bank }) => {
        const { signal } = currentCall();
        return deafRead(api).then(() => charge(bank, signal));
      }],
      ['both, if the method catches the interruption', 1, ({ api, bank }) =>
        api.read().catch(() => undefined).then(() => send(bank.url, { method: 'POST' }))],
      ['both, if a guarded call follows the charge', 1, ({ api, bank, nested }) =>
        deafRead(api).then(() => charge(bank)).then(() => nested(() => deafRead(api)))],
      ['neither, if the read heeds the signal', 0, ({ api, bank }) => api.read().then(() => charge(bank))],
      ['neither, if a nested read heeds it', 0, ({ api, bank, nested }) => nested(api.read).then(() => charge(bank))],
      ['neither, if the charge is a guarded call', 0, ({ api, bank, nested }) =>
        deafRead(api).then(() => nested(() => charge(bank)))],
      ['neither, if the method returns half a result', 0, ({ api }) => api.read().catch(() => [])],
    ])('leaves the charge and the order %s', async (_, count, work) => {
      const [api, bank] = [await startSlowServer(), await startServer()];
      let ended;
      const handle = (run, nested) => run(() => (ended = work({ api, bank, nested }))).then(() => save());
      const { call } = await serving([CircuitBreaker()], handle, { resilience: { propagate: { accept: true } } });
      const response = call({ headers: { 'x-timeout-ms': '20000' } });
      await api.arrived;
      pass(20_000);
      api.answer();
      const { status } = await response;
      await ended.catch(() => undefined);
      expect([status, bank.calls, await orders()]).toEqual([count ? 201 : 504, count, count]);
    });
  });
});
