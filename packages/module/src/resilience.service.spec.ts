import { describe, expect, it, jest } from '@jest/globals';
import { filter } from 'rxjs';
import {
  advance,
  afterTest,
  failureOf,
  hang,
  outage,
  refused,
  watch,
} from '../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { CircuitBreaker, failureContext, Resilient, Retry } from './index.js';

const resilience = {
  policies: {
    stock: {
      retry: { delay: 0 },
      circuitBreaker: { consecutiveFailures: 4 },
      describeArgs: (sku) => ({ sku }),
    },
  },
};

class Client {
  @Resilient('stock') async stock(_sku) {
    throw outage();
  }
  @CircuitBreaker({ name: 'hosts', consecutiveFailures: 1, key: (host) => host }) async ping(host) {
    if (host === 'bad') throw outage();
    return host;
  }
  @Retry({ delay: '10s', jitter: 0 }) async patient(error) {
    throw error;
  }
}

async function start() {
  const context = await startContext({ resilience, providers: [Client] });
  return { ...context, client: context.app.get(Client), service: context.resilience };
}

function fakeTheClock() {
  jest.useFakeTimers();
  afterTest(() => jest.useRealTimers());
}

describe('execute', () => {
  it('shares a named policy with the decorators', async () => {
    const { service, client } = await start();
    const work = jest.fn(() => Promise.reject(outage()));
    await failureOf(service.execute('stock', work, { idempotent: true }));
    expect(work).toHaveBeenCalledTimes(3);
    const error = await failureOf(client.stock('kettle'));
    expect(failureContext(error)).toMatchObject({
      operation: 'Client.stock',
      policy: 'stock',
      attempts: 1,
      args: { sku: 'kettle' },
    });
    expect(service.breaker('stock').state).toBe('open');
  });

  it('keeps a breaker for options that are written at the call', async () => {
    const { service } = await start();
    const call = () =>
      failureOf(
        service.execute({ circuitBreaker: { consecutiveFailures: 1 } }, () => Promise.reject(outage())),
      );
    expect([(await call()).code, (await call()).code]).toEqual(['DOWN', 'CIRCUIT_OPEN']);
    await expect(
      service.execute({ circuitBreaker: { consecutiveFailures: 1 } }, () => 'elsewhere'),
    ).resolves.toBe('elsewhere');
  });

  it('rejects an unknown name, and obeys a signal', async () => {
    const { service } = await start();
    await expect(service.execute('stok', hang)).rejects.toThrow(
      'there is no policy named "stok"; use "stock"',
    );
    await expect(service.execute('stock', hang, { signal: AbortSignal.abort('stop') })).rejects.toBe('stop');
  });
});

describe('breaker', () => {
  it('is there from start-up, and stays forced open until it is reset', async () => {
    const { service } = await start();
    fakeTheClock();
    const breaker = service.breaker('stock');
    expect([breaker.state, breaker.opossum.name]).toEqual(['closed', 'stock']);
    breaker.forceOpen();
    await advance(600_000);
    await expect(service.execute('stock', () => 'ok')).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
    breaker.reset();
    await expect(service.execute('stock', () => 'ok')).resolves.toBe('ok');
    expect(() => service.breaker('stok')).toThrow('use "stock"');
  });

  it('has a circuit per key, 1,000 at most, and forces them all', async () => {
    const { service, client } = await start();
    await failureOf(client.ping('bad'));
    expect([service.breaker('hosts', 'bad').state, await client.ping('good')]).toEqual(['open', 'good']);
    for (let host = 0; host < 1_500; host++) await client.ping(`host ${host}`);
    expect(service.snapshot().circuits.filter(({ key }) => key !== undefined)).toHaveLength(1_000);
    service.breaker('hosts').forceOpen();
    await expect(client.ping('new')).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
    await expect(client.ping({})).rejects.toThrow('it must return a string');
  });
});

it('lets no listener that throws change a call or end the process', async () => {
  const { service, logs } = await start();
  fakeTheClock();
  const seen = [];
  const explode = () => {
    throw new Error('listener');
  };
  service.events$.subscribe(explode);
  service.events$.subscribe(async () => explode());
  service.events$.pipe(filter(() => true)).subscribe({ next: explode });
  service.events$.pipe(filter(explode)).subscribe();
  service.events$.subscribe((event) => event.type !== 'attempt' && seen.push(event));

  await expect(service.execute('stock', () => 'ok')).resolves.toBe('ok');
  await advance(10);
  expect(seen).toEqual([
    expect.objectContaining({ type: 'success', policy: 'stock', operation: 'stock', attempts: 1 }),
  ]);
  expect(logs.warnings).toEqual([expect.stringContaining('An event listener threw')]);
});

it('gives the caller the last failure when the app closes during a 10 s backoff, and leaves no timer', async () => {
  const { app, client } = await start();
  fakeTheClock();
  const error = refused();
  const call = watch(client.patient(error));
  await failureOf(client.ping('bad'));
  await advance(100);
  await app.close();
  await advance();
  expect(call.error).toBe(error);
  expect(jest.getTimerCount()).toBe(0);
});

it('refuses every call that waits for a rate limit when the app closes, and leaves no timer', async () => {
  const { app, resilience: service } = await start();
  fakeTheClock();
  const settings = { name: 'paced', rateLimit: { limit: 1, per: '10s', maxWait: '1m' } };
  const calls = [1, 2, 3, 4].map((value) => watch(service.execute(settings, () => value)));
  await advance(100);
  expect(calls.map(({ state }) => state)).toEqual(['resolved', 'pending', 'pending', 'pending']);
  await app.close();
  await advance();
  expect(calls.map(({ value, error }) => value ?? error?.code)).toEqual([
    1,
    ...Array(3).fill('SERVICE_BUSY'),
  ]);
  expect(jest.getTimerCount()).toBe(0);
});
