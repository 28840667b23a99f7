import { once } from 'node:events';
import { Agent, get as httpGet } from 'node:http';
import { expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { CircuitBreaker, RateLimit, ResilienceService } from 'nestjs-breakwater';
import {
  afterTest,
  failureOf,
  outage,
  sleep,
  startServer,
  until,
} from '../../../libs/test-kit/src/fixtures.js';
import { startApp, startContext } from '../../../libs/test-kit/src/nest-app.js';
import { startProcess } from '../../../libs/test-kit/src/processes.js';
import { connect, describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { redisStore } from './index.js';

@Controller()
class Routes {
  @Get() @RateLimit({ limit: 4, per: '1h', by: (request) => request.query.user }) limited() {}
  @CircuitBreaker({
    name: 'payments',
    shared: true,
    consecutiveFailures: 1,
    openFor: '30s',
    key: (host) => host,
  })
  async pay(_host) {
    throw outage();
  }
  @CircuitBreaker({ name: 'own', consecutiveFailures: 1, openFor: '30s' }) async own() {
    throw outage();
  }
}

async function startMember(redis, { prefix = 'shop', ...options } = {}) {
  const store = redisStore(connect(redis, options), { prefix });
  const { app, get, logs } = await startApp('fastify', { controllers: [Routes], resilience: { store } });
  const service = app.get(ResilienceService);
  const passed = async (user, count) =>
    (await Promise.all(Array.from({ length: count }, () => get(`/?user=${user}`))))
      .map(({ status }) => status)
      .toSorted();
  return {
    service,
    logs,
    passed,
    routes: app.get(Routes),
    state: (key) => service.breaker('payments', key).state,
  };
}

describeWithRedis('three processes', () => {
  async function startFleet() {
    const [redis, dependency] = [await startRedis(), await startServer()];
    const urls = await Promise.all(
      [1, 2, 3].map(
        async () => (await once(startProcess('fleet-member', redis.url, dependency.url), 'message'))[0],
      ),
    );
    return { urls, dependency };
  }

  it('pass exactly 100 of 1,000 concurrent requests, with each algorithm', async () => {
    const { urls } = await startFleet();
    const agent = new Agent();
    afterTest(() => agent.destroy());
    for (const algorithm of ['sliding-window', 'token-bucket']) {
      const send = async (_, index) =>
        (await once(httpGet(`${urls[index % 3]}/${algorithm}`, { agent }), 'response'))[0].resume()
          .statusCode;
      const statuses = await Promise.all(Array.from({ length: 1_000 }, send));
      expect([200, 429].map((status) => statuses.filter((each) => each === status).length)).toEqual([
        100, 900,
      ]);
    }
  });

  it('all open a shared circuit within a second of one of them, and all recover', async () => {
    const { urls, dependency } = await startFleet();
    const all = (path) => Promise.all(urls.map(async (url) => (await fetch(url + path)).text()));
    dependency.next(503, 503);
    for (let count = 0; count < 2; count++) await fetch(`${urls[0]}/call`);
    await sleep(1_000);
    expect(await all('/call')).toEqual(Array(3).fill(expect.stringContaining('CIRCUIT_OPEN')));
    expect(dependency.calls).toBe(2);

    await until(async () => (await all('/state')).every((state) => state === 'half-open'));
    await all('/call');
    expect(await all('/state')).toEqual(['closed', 'closed', 'closed']);
  });
});

describeWithRedis('a fleet', () => {
  it.each([
    ['killed', (redis) => redis.kill(), (redis) => redis.restart()],
    ['frozen', (redis) => redis.freeze(), (redis) => redis.thaw()],
  ])(
    'with Redis %s mid-run answers every request, keeps local limits, says so once, and rejoins',
    async (_, fail, recover) => {
      const redis = await startRedis();
      const [a, b] = [await startMember(redis), await startMember(redis, { lazyConnect: true })];
      expect(await a.passed('early', 3)).toEqual([200, 200, 200]);

      const midRun = a.passed('racing', 4);
      await fail(redis);
      expect(await midRun).toEqual([200, 200, 200, 200]);
      expect(await a.passed('early', 3)).toEqual([200, 429, 429]);
      expect(await b.passed('during', 6)).toEqual([200, 200, 200, 200, 429, 429]);
      await failureOf(a.routes.pay());
      // Nest has one logger per process, so the later app's has a line from each.
      expect(b.logs.warnings).toEqual(Array(2).fill(expect.stringMatching(/^Redis .*uses its own limits/)));

      await recover(redis);
      await until(
        () => [a, b].every(({ service }) => service.snapshot().store === 'up') && b.state() === 'open',
      );
      expect([await a.passed('after', 3), await b.passed('after', 3)]).toEqual([
        [200, 200, 200],
        [200, 429, 429],
      ]);
    },
  );

  it('starts while Redis is down, and joins later', async () => {
    const redis = await startRedis();
    await redis.kill();
    const { passed, service } = await startMember(redis);
    expect(await passed('a', 5)).toEqual([200, 200, 200, 200, 429]);
    await redis.restart();
    await until(() => service.snapshot().store === 'up');
  });

  it('does not blame Redis for a stall of its own', async () => {
    const { passed, service, logs } = await startMember(await startRedis());
    service.events$.subscribe(
      ({ type }) => type === 'rejected' && Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300),
    );
    await passed('a', 7);
    expect([service.snapshot().store, logs.warnings]).toEqual(['up', []]);
  });

  it('follows a forced circuit and its reset, also from a late start, and shares nothing else', async () => {
    const redis = await startRedis();
    const [a, b, otherApp] = [
      await startMember(redis),
      await startMember(redis),
      await startMember(redis, { prefix: 'other' }),
    ];
    await failureOf(a.routes.own());
    await failureOf(a.routes.pay('eu'));
    await until(() => b.state('eu') === 'open');
    expect([b.state('us'), b.service.breaker('own').state]).toEqual(['closed', 'closed']);

    a.service.breaker('payments').forceOpen();
    await until(() => b.state('us') === 'open');
    const late = await startMember(redis);
    expect([late.state(), otherApp.state()]).toEqual(['open', 'closed']);
    late.service.breaker('payments').reset();
    await until(() => [a, b, late].every(({ state }) => state() === 'closed' && state('eu') === 'closed'));
  });

  it('writes keys that expire, carry the format version, and hold no user', async () => {
    const redis = await startRedis();
    const [{ passed, routes }, client] = [await startMember(redis), connect(redis)];
    await passed('ann@example.com', 1);
    await failureOf(routes.pay());
    await until(
      async () => (await client.exists('shop:v1:circuit:payments', 'shop:f1:{fleet}:members')) === 2,
    );
    const keys = (await client.keys('*')).filter((key) => !key.includes('probe')).toSorted();
    expect(keys).toEqual([
      'shop:f1:{fleet}:members',
      'shop:f1:{fleet}:reports',
      'shop:v1:circuit:payments',
      expect.stringMatching(/^shop:v1:sliding-window:Routes\.limited:[\w-]{22}$/),
    ]);
    for (const key of keys) expect(await client.pttl(key)).toBeGreaterThan(0);
  });

  it('reads what format v1 stored', async () => {
    const client = connect(await startRedis());
    const store = redisStore(client, { prefix: 'shop' });
    await client.zadd('shop:v1:sliding-window:login:eVPDR15Y2crV1Lb8cn06b5', Date.now(), 'a-call');
    await client.hset('shop:v1:token-bucket:login:eVPDR15Y2crV1Lb8cn06b5', {
      tokens: '0.25',
      at: Date.now(),
    });
    await client.hset('shop:v1:circuit:payments', { '': `forced ${Date.now()} a-notice` });
    for (const algorithm of ['sliding-window', 'token-bucket']) {
      const rate = { algorithm, limit: 1, burst: 1, per: 3_600_000 };
      expect((await store.take({ id: 'login', key: 'ip:192.0.2.1', rate, cost: 1, ahead: 0 })).granted).toBe(
        false,
      );
    }
    expect(await store.notices('payments')).toEqual([
      { key: '', change: 'forced', remainingMs: 0, id: 'a-notice' },
    ]);
  });
});

it('refuses a store with no prefix or no client, and a shared circuit with no name', async () => {
  class Client {
    @CircuitBreaker({ shared: true }) async call() {}
  }
  expect(() => redisStore({ defineCommand() {} })).toThrow('redisStore: prefix is missing');
  expect(() => redisStore('redis://localhost', { prefix: 'a' })).toThrow('not an ioredis client');
  expect((await failureOf(startContext({ providers: [Client] }))).message).toContain('shared needs a name');
});
