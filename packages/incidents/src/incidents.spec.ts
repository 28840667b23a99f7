// What one process records, through real routes and real dependencies.
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { Controller, Get, Inject, Injectable, Post, Res } from '@nestjs/common';
import { Redis } from 'ioredis';
import { CircuitBreaker, DeadLetters, Fallback, ResilienceService, Retry, Timeout } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { bullJobs, memoryJobs } from 'nestjs-breakwater/jobs';
import { postgresJobs } from 'nestjs-breakwater/postgres';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import pg from 'pg';
import { freePort } from '../../../libs/servers/src/free-port.js';
import { afterTest, outage, refused, startServer, until } from '../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { Runtime } from '../../core/src/runtime/runtime.js';

const NOTHING_SAVED = { retry: 0, hold: 0, fallback: 0 };
const NOTHING_LEFT = { waitingJob: 0, deadLetter: 0, failedCompensation: 0, unknownOutcome: 0 };
const QUICK = { retry: { delay: 20, maxDelay: 50 } };
const VOLATILE = { prefix: 'shop', volatile: true };
const addressOf = ({ url }) => new URL(url).host;
const send = async (server, method = 'GET') => (await createFetch()(server.url, { method })).json();

afterEach(() => void jest.restoreAllMocks());

/** Returns the function that moves the date forward, and leaves the timers alone. */
function shiftableDate() {
  let offset = 0;
  const realNow = Date.now.bind(Date);
  jest.spyOn(Date, 'now').mockImplementation(() => realNow() + offset);
  return (ms) => void (offset += ms);
}

async function startShop({ adapter = 'express', resilience = {}, pool } = {}) {
  const [payments, stock] = [await startServer(), await startServer()];

  @Injectable()
  class Clients {
    @CircuitBreaker({ name: 'payments', consecutiveFailures: 4, openFor: '1h' })
    pay() {
      return send(payments);
    }
    @Retry({ delay: 1 })
    retried() {
      return send(payments);
    }
    @Fallback({ value: 'stale' })
    @Retry({ delay: 1 })
    substituted() {
      return send(payments);
    }
    @Timeout('100ms')
    limited() {
      return send(payments);
    }
    @Fallback({ defer: true })
    async deferred() {
      await send(payments, 'PUT');
    }
    @Tool('reserve')
    reserve() {
      return send(stock, 'POST');
    }
    @Tool('release')
    release() {
      return send(stock, 'POST');
    }
    @Tool('charge', { idempotent: true })
    charge() {
      return send(payments, 'POST');
    }
  }

  @Controller()
  class Routes {
    constructor(
      @Inject(Clients) private readonly clients,
      @Inject(ToolExecutor) private readonly tools,
    ) {}
    @Get('pay') pay() {
      return this.clients.pay();
    }
    @Get('retried') retried() {
      return this.clients.retried();
    }
    @Get('substituted') substituted() {
      return this.clients.substituted();
    }
    @Get('limited') limited() {
      return this.clients.limited();
    }
    @Get('deferred') deferred() {
      return this.clients.deferred();
    }
    @Get('both') async both() {
      await this.clients.substituted();
      return send(stock);
    }
    @Get('bug') async bug() {
      await this.clients.substituted();
      throw new TypeError('A bug');
    }
    @Get('caught') async caught() {
      await fetch(stock.url).catch(() => undefined);
      throw new TypeError('A bug');
    }
    @Get('unguarded') async unguarded() {
      const response = await fetch(stock.url);
      await response.text();
      if (!response.ok) throw new Error('No stock');
    }
    @Post('own-answer') async ownAnswer(@Res({ passthrough: true }) response) {
      response.status((await fetch(stock.url, { method: 'POST' })).status);
    }
    @Get('query') async query() {
      await pool.query('select 1');
    }
    @Get('checkout') async checkOut() {
      const steps = {
        stock: { tool: 'reserve', compensate: 'release' },
        payment: { tool: 'charge', needs: ['stock'] },
      };
      return (await this.tools.run({ steps })).status;
    }
    @Get('undone') async undone() {
      return (await this.tools.run({ steps: { payment: { tool: 'charge', compensate: 'release' } } })).status;
    }
  }

  const started = await startApp(adapter, {
    resilience: { jobs: memoryJobs(), ...resilience },
    imports: [ToolsModule.register()],
    controllers: [Routes],
    providers: [Clients],
  });
  async function request(path, times = 3, method = 'GET') {
    const statuses = [];
    for (let index = 0; index < times; index++) {
      const headers = { 'x-request-id': `${path}-${index}` };
      statuses.push((await started.get(`/${path}`, { method, headers })).status);
    }
    return statuses;
  }
  const incidents = () => started.app.get(ResilienceService).incidents();
  return { ...started, payments, stock, request, incidents };
}

describe.each(ADAPTERS)('on %s', (adapter) => {
  it("counts each 5xx once, the breaker's refusals and unguarded calls too, and hears no healthy call", async () => {
    const { app, payments, stock, request, incidents } = await startShop({ adapter });
    await request('pay');
    expect([await incidents(), app.get(Runtime).events.observed]).toEqual([[], false]);

    payments.always(503);
    stock.always(500);
    expect(Math.min(...(await request('pay', 7)), ...(await request('unguarded')))).toBeGreaterThanOrEqual(
      500,
    );
    expect([payments.calls, await request('own-answer', 1, 'POST')]).toEqual([7, [500]]);
    expect(await incidents()).toMatchObject([
      {
        dependency: addressOf(stock),
        cause: 'HTTP 500',
        failedRequests: 4,
        leftovers: [{ kind: 'unknownOutcome', operation: 'POST /own-answer', requestId: 'own-answer-0' }],
      },
      {
        dependency: 'payments',
        address: addressOf(payments),
        endedAt: undefined,
        cause: expect.stringContaining('503'),
        failedRequests: 7,
        saved: NOTHING_SAVED,
        left: NOTHING_LEFT,
      },
    ]);
  });
});

it('counts a request as saved by the last thing that helped, and not if it still failed', async () => {
  const { payments, stock, request, incidents } = await startShop();
  payments.next(503, 'healthy', 503, 'healthy');
  expect(await request('retried', 2)).toEqual([200, 200]);
  payments.always(503);
  expect(await request('substituted')).toEqual([200, 200, 200]);
  expect(await request('bug', 1)).toEqual([500]);
  stock.always(503);
  await request('both');
  expect(await incidents()).toMatchObject([
    { dependency: addressOf(stock), failedRequests: 3, saved: NOTHING_SAVED },
    { dependency: addressOf(payments), failedRequests: 0, saved: { retry: 2, hold: 0, fallback: 3 } },
  ]);
});

it('counts the requests that protectClients held until the server was back', async () => {
  const { app, stock, get, incidents } = await startShop({ resilience: { protectClients: true } });
  await get('/unguarded');
  await stock.stop();
  const answers = Promise.all([1, 2, 3].map(() => get('/unguarded')));
  await until(() => app.get(ResilienceService).dependencies()[0].protection.held >= 3);
  expect(await incidents()).toMatchObject([{ saved: NOTHING_SAVED }]);
  await stock.listen();
  await answers;
  expect(await incidents()).toMatchObject([
    { address: addressOf(stock), failedRequests: 0, saved: { ...NOTHING_SAVED, hold: 3 } },
  ]);
});

it('blames a bug on an error status that was read as data, and not on an error that the app caught', async () => {
  const { stock, request, incidents } = await startShop();
  stock.always('reset');
  expect([await request('caught'), await incidents()]).toEqual([[500, 500, 500], []]);
  stock.always(503);
  await request('caught');
  expect(await incidents()).toMatchObject([{ cause: 'HTTP 503', failedRequests: 3 }]);
});

it('names the server that a pool cannot connect to, and one that is frozen', async () => {
  const port = await freePort();
  const pool = new pg.Pool({ host: '127.0.0.1', port });
  afterTest(() => pool.end());
  const { payments, request, incidents } = await startShop({ pool });
  await request('query');
  payments.always('hang');
  await request('limited');
  expect(await incidents()).toMatchObject([
    { dependency: addressOf(payments), failedRequests: 3, cause: expect.stringContaining('100 ms') },
    { dependency: `127.0.0.1:${port}`, failedRequests: 3, cause: expect.stringContaining('ECONNREFUSED') },
  ]);
});

it('takes a flapping dependency for one incident, a stray error for none, and forgets after a day', async () => {
  const shift = shiftableDate();
  const { payments, request, incidents } = await startShop();
  payments.always(503);
  await request('retried', 1);
  expect([payments.calls, await incidents()]).toEqual([3, []]);

  shift(120_000);
  const startedAt = Date.now();
  for (let flap = 0; flap < 4; flap++) {
    await request('limited', 1);
    shift(30_000);
  }
  const [incident, ...others] = await incidents();
  expect([incident.failedRequests, others]).toEqual([4, []]);
  expect(incident.startedAt).toBeGreaterThanOrEqual(startedAt);
  expect(incident.endedAt - incident.startedAt).toBeGreaterThanOrEqual(90_000);
  shift(86_400_000);
  expect(await incidents()).toEqual([]);
});

it('lists a failed compensation and a call in doubt, but not one that was undone', async () => {
  const { payments, stock, request, incidents } = await startShop();
  payments.always(500);
  await request('undone');
  expect(await incidents()).toMatchObject([{ dependency: 'charge', left: NOTHING_LEFT }]);

  await request('checkout', 1);
  await payments.stop();
  stock.next('healthy', 500, 'healthy', 500, 'healthy', 500);
  await request('checkout');
  const [release, charge] = await incidents();
  expect(charge.leftovers).toMatchObject([{ kind: 'unknownOutcome', requestId: 'checkout-0' }]);
  expect(release.left.failedCompensation).toBe(3);
  expect(release.leftovers).toContainEqual(
    expect.objectContaining({ kind: 'failedCompensation', step: 'stock', requestId: 'checkout-2' }),
  );
});

const QUEUES = [
  { name: 'in memory', describeQueue: describe, open: () => memoryJobs(QUICK) },
  {
    name: 'on BullMQ',
    describeQueue: describeWithRedis,
    open: async () => bullJobs({ ...QUICK, ...VOLATILE, connection: (await startRedis()).url }),
  },
  {
    name: 'on PostgreSQL',
    describeQueue: describeWithPostgres,
    async open() {
      const server = await startPostgres();
      afterTest(() => server.stop());
      return postgresJobs({
        ...QUICK,
        ...VOLATILE,
        connection: `postgres://test@127.0.0.1:${server.port}/postgres`,
      });
    },
  },
];

for (const { name, describeQueue, open } of QUEUES) {
  describeQueue(name, () => {
    it('shows a job that meets a second outage in the later incident only', async () => {
      const advance = shiftableDate();
      const { app, payments, request, incidents } = await startShop({ resilience: { jobs: await open() } });
      await payments.stop();
      await request('deferred');
      await payments.next(400).listen();
      await until(async () => (await incidents())[0].left.waitingJob === 0);
      await payments.stop();
      advance(120_000);
      await request('retried');
      await app.get(DeadLetters).replay((await app.get(DeadLetters).list())[0].id);
      await until(async () => (await incidents())[0].left.waitingJob === 1);
      expect((await incidents()).map(({ leftovers }) => leftovers.length)).toEqual([1, 0]);
    });

    it('shows a job until it is done, and a dead letter until it is discarded', async () => {
      const { app, payments, request, incidents } = await startShop({ resilience: { jobs: await open() } });
      await payments.stop();
      expect(await request('deferred')).toEqual([200, 200, 200]);
      const [waiting] = await incidents();
      expect(waiting).toMatchObject({ saved: { fallback: 3 }, left: { ...NOTHING_LEFT, waitingJob: 3 } });
      expect(waiting.leftovers.map(({ requestId }) => requestId)).toEqual(
        [0, 1, 2].map((n) => `deferred-${n}`),
      );

      await payments.next(400).listen();
      await until(async () => (await incidents())[0].left.waitingJob === 0);
      const [letter] = await app.get(DeadLetters).list();
      expect((await incidents())[0].leftovers).toMatchObject([{ kind: 'deadLetter', ticket: letter.id }]);
      await app.get(DeadLetters).discard(letter.id);
      expect((await incidents())[0].left).toEqual(NOTHING_LEFT);
    });
  });
}

describeWithRedis('while the queue is frozen', () => {
  it('does not take jobs that are done or discarded for waiting ones', async () => {
    const redis = await startRedis();
    const jobs = bullJobs({ ...QUICK, ...VOLATILE, connection: redis.url });
    const { app, payments, request, incidents } = await startShop({ resilience: { jobs } });
    await payments.stop();
    await request('deferred');
    await payments.next(400).listen();
    await until(async () => (await incidents())[0].left.waitingJob === 0);
    await app.get(DeadLetters).discard((await incidents())[0].leftovers[0].ticket);
    await incidents();
    redis.freeze();
    try {
      expect((await incidents())[0].left).toEqual(NOTHING_LEFT);
    } finally {
      redis.thaw();
    }
  });
});

it('counts all of a backlog that is too long to list', async () => {
  @Injectable()
  class Mail {
    @Fallback({ defer: true })
    async send() {
      throw refused();
    }
  }
  const { app, resilience } = await startContext({
    resilience: { jobs: memoryJobs({ retry: { delay: '1m' } }) },
    providers: [Mail],
  });
  for (let count = 0; count < 520; count++) await app.get(Mail).send();
  const [{ left, leftovers }] = await resilience.incidents();
  expect([left.waitingJob, leftovers.length]).toEqual([520, 50]);
});

it('cleans the cause as the log does, and keeps a real outage through a flood of stray errors', async () => {
  const names = Array.from({ length: 250 }, (_, index) => `stray-${index}`);
  const { resilience } = await startContext({
    resilience: { policies: Object.fromEntries(['db', ...names].map((name) => [name, {}])) },
  });
  const fail = (name, error) => resilience.execute(name, () => Promise.reject(error)).catch(() => undefined);
  for (let count = 0; count < 3; count++) await fail('db', new Error('No postgres://app:hunter2@db/shop'));
  for (const name of names) await fail(name, outage());
  const incidents = await resilience.incidents();
  expect(incidents).toMatchObject([{ dependency: 'db', cause: expect.stringContaining('postgres://') }]);
  expect(JSON.stringify(incidents)).not.toContain('hunter2');
});

describeWithRedis('dependencies()', () => {
  it('leaves blocking commands out of the times', async () => {
    const { resilience } = await startContext({});
    const redis = new Redis((await startRedis()).url);
    afterTest(() => redis.disconnect());
    await redis.bzpopmin('jobs', 0.05);
    expect(resilience.dependencies()).toMatchObject([{ kind: 'redis', calls: 1, meanMs: undefined }]);
    await redis.get('key');
    expect(resilience.dependencies()).toMatchObject([{ calls: 2, meanMs: expect.any(Number) }]);
  });
});
