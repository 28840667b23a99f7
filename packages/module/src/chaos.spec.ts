import { beforeEach, expect, it } from '@jest/globals';
import { firstValueFrom, Observable, of } from 'rxjs';
import { advance, useFakeClock, watch } from '../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { Bulkhead, CircuitBreaker, Resilient, Retry, Timeout } from './index.js';

class Client {
  runs = 0;
  @Resilient('stock') async stock() {
    return ++this.runs;
  }
  @Retry({ idempotent: true, delay: 1 })
  @CircuitBreaker({ name: 'feed', consecutiveFailures: 3 })
  feed(): Observable<string> {
    return of('news');
  }
  @Timeout(false) @Bulkhead({ name: 'pool', maxQueue: 1 }) async patient() {
    return 'ran';
  }
}

const policies = { stock: { timeout: '1s' } };
let client, resilience, app;
beforeEach(async () => {
  ({ app, resilience } = await startContext({ resilience: { chaos: true, policies }, providers: [Client] }));
  client = app.get(Client);
});
useFakeClock();

const outcomeOf = (promise) =>
  promise.then(
    () => 'ok',
    ({ code, message }) => code ?? message,
  );

it('throws in place of the method, inside the policies, until it is ended', async () => {
  const end = resilience.chaos.inject('feed', { error: true });
  const call = watch(firstValueFrom(client.feed()));
  await advance(100);
  expect([call.error.code, resilience.breaker('feed').state, await client.stock()]).toEqual([
    'SERVICE_UNAVAILABLE',
    'open',
    1,
  ]);
  end();
  resilience.breaker('feed').reset();
  expect(await firstValueFrom(client.feed())).toBe('news');
});

it('ends by itself, after a minute unless told otherwise', async () => {
  resilience.chaos.inject('Client.stock', { error: () => new Error('mine') });
  await advance(59_999);
  expect([await outcomeOf(client.stock()), resilience.snapshot().faults]).toEqual(['mine', ['Client.stock']]);
  await advance(1);
  expect([await outcomeOf(client.stock()), resilience.snapshot().faults]).toEqual(['ok', []]);
});

it('hits its share, and the same calls for the same seed', async () => {
  const pattern = async (seed) => {
    resilience.chaos.inject('stock', { error: true, rate: 0.3, seed });
    return (await Promise.all(Array.from({ length: 500 }, () => outcomeOf(client.stock())))).map(
      (outcome) => outcome !== 'ok',
    );
  };
  const [first, again, other] = [await pattern(1), await pattern(1), await pattern(2)];
  expect(again).toEqual(first);
  expect(other).not.toEqual(first);
  expect(first.filter(Boolean).length / 500).toBeCloseTo(0.3, 1);
});

it.each([
  [{ latency: 400 }, 400, 'resolved', 1],
  [{ latency: '5s' }, 1_000, 'rejected', 0],
  [{ hang: true }, 1_000, 'rejected', 0],
])('%j settles a call after %i ms as %s', async (fault, ms, state, runs) => {
  resilience.chaos.inject('stock', fault);
  const call = watch(client.stock());
  await advance(ms - 1);
  expect(call.state).toBe('pending');
  await advance(1);
  expect(call.state).toBe(state);
  await advance(120_000);
  expect(client.runs).toBe(runs);
});

it('exhausts a pool, and lets its waiter in afterwards', async () => {
  resilience.chaos.inject('pool', { exhaustPool: true, for: '2s' });
  const waiter = watch(client.patient());
  expect(await outcomeOf(client.patient())).toBe('SERVICE_BUSY');
  await advance(2_000);
  expect([waiter.value, resilience.snapshot().bulkheads[0].running]).toEqual(['ran', 0]);
});

it('lets a hung call go when the app closes', async () => {
  resilience.chaos.inject('pool', { hang: true });
  const call = client.patient();
  await app.close();
  expect(await call).toBe('ran');
});

it('names what is wrong', async () => {
  expect(() => resilience.chaos.inject('stok', { hang: true })).toThrow(
    'nothing is named "stok"; use "stock"',
  );
  expect(() => resilience.chaos.inject('stock', { rate: 1 })).toThrow(
    'give error, latency, hang or exhaustPool',
  );
  expect(() => resilience.chaos.inject('stock', { exhaustPool: true })).toThrow('has no bulkhead');
  const { resilience: plain } = await startContext({ resilience: { policies } });
  expect(() => plain.chaos.inject('stock', { hang: true })).toThrow('set chaos: true');
});
