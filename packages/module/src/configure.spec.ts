import { expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { failureOf, gate, hang, outage } from '../../../libs/test-kit/src/fixtures.js';
import { startApp, startContext } from '../../../libs/test-kit/src/nest-app.js';
import { Coalesce, createPolicy, FailWhen, Hedge, RateLimit, ResilienceService, Resilient } from './index.js';

class Client {
  runs = 0;
  @Resilient('api', { idempotent: true }) async call(work) {
    this.runs += 1;
    return work();
  }
  @Coalesce({ key: (id) => id })
  @Hedge({ after: 5, idempotent: true })
  @FailWhen((value) => value === undefined)
  async find(id) {
    return ++this.runs === 1 ? hang() : id;
  }
}

async function start(api) {
  const { app, resilience } = await startContext({ providers: [Client], resilience: { policies: { api } } });
  return { client: app.get(Client), resilience };
}

const fail = () => Promise.reject(outage());

it('changes settings, adds a policy, keeps the circuit, and says so', async () => {
  const { client, resilience } = await start({ circuitBreaker: { consecutiveFailures: 9 } });
  const events = [];
  resilience.events$.subscribe(
    (event) => event.type === 'configured' && events.push([event.policy, event.changed]),
  );
  await failureOf(client.call(fail));
  resilience.configure('api', {
    retry: { delay: 1, maxAttempts: 5 },
    circuitBreaker: { consecutiveFailures: 3 },
  });
  await failureOf(client.call(fail));
  expect([client.runs, resilience.breaker('api').state]).toEqual([3, 'open']);
  expect(events).toEqual([['api', ['retry', 'circuitBreaker']]]);
});

it('keeps slots, and admits waiters to new ones', async () => {
  const { client, resilience } = await start({ bulkhead: { maxConcurrent: 1, maxQueue: 5 }, timeout: false });
  const held = gate();
  const calls = [1, 2, 3].map(() => client.call(() => held.promise));
  resilience.configure('api', { bulkhead: { maxConcurrent: 2 } });
  expect(resilience.snapshot().bulkheads).toMatchObject([{ running: 2, queued: 1, maxQueue: 5 }]);
  held.open();
  await Promise.all(calls);
});

it.each([
  [{ bulkhead: { maxConcurent: 2 } }, 'maxConcurrent'],
  [{ circuitBreaker: {}, bulkhead: { maxConcurrent: 2 }, rateLimit: { limit: 5 } }, 'per is missing'],
])('changes nothing for the wrong patch %j', async (patch, message) => {
  const { resilience } = await start({ bulkhead: {} });
  const before = [resilience.snapshot(), resilience.audit().operations];
  expect(() => resilience.configure('api', patch)).toThrow(message);
  expect([resilience.snapshot(), resilience.audit().operations]).toEqual(before);
});

it("keeps a route's allowance, and gives its functions the request", async () => {
  @Controller()
  class Routes {
    @Get('x')
    @RateLimit({
      name: 'plan',
      by: 'ip',
      cost: ({ query }) => Number(query.cost),
      skip: ({ query }) => 'staff' in query,
    })
    x() {}
  }
  const { get, app } = await startApp('express', {
    controllers: [Routes],
    resilience: { policies: { plan: { rateLimit: { limit: 10, per: '1m' } } } },
  });
  const statusOf = async (query) => (await get(`/x?${query}`)).status;
  expect([await statusOf('cost=8'), await statusOf('cost=8'), await statusOf('staff')]).toEqual([
    200, 429, 200,
  ]);
  app.get(ResilienceService).configure('plan', { rateLimit: { limit: 16 } });
  expect([await statusOf('cost=8'), await statusOf('cost=1')]).toEqual([200, 429]);
});

it('is on a createPolicy policy too, with its circuit', async () => {
  const policy = createPolicy({ circuitBreaker: {}, rateLimit: { limit: 1, per: '1m' } });
  await policy.execute(() => 1);
  policy.breaker().forceOpen();
  policy.configure({ rateLimit: { limit: 2 } });
  const outcome = () => policy.execute(() => 'ran').catch(({ name }) => name);
  expect(await outcome()).toBe('CircuitOpenException');
  policy.breaker().reset();
  expect([await outcome(), await outcome()]).toEqual(['ran', 'RateLimitedException']);
});

it('leaves the decorators of other methods at work', async () => {
  const { client, resilience } = await start({});
  resilience.configure('api', { timeout: '1s' });
  expect([await Promise.all([client.find('a'), client.find('a')]), client.runs]).toEqual([['a', 'a'], 2]);
});
