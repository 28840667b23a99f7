// Calls that outlive what started them, and state that must not be shared.
import { describe, expect, it, jest } from '@jest/globals';
import { Controller, Get, Global, Inject, Injectable, Module, Scope } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { failureOf, gate, hang, outage, refused, until, watch } from '../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import {
  currentCall,
  detached,
  Fallback,
  ResilienceModule,
  Retry,
  Timeout,
  TimeoutException,
} from './index.js';

class Flaky {
  runs = 0;
  @Retry({ delay: 5 }) async call() {
    if (++this.runs < 3) throw refused();
    return this.runs;
  }
}

describe.each(ADAPTERS)('on %s', (adapter) => {
  it('retries a call that a timer starts after its GET was abandoned', async () => {
    const [client, left] = [new AbortController(), gate()];
    @Controller()
    class Routes {
      constructor(readonly flaky: Flaky) {}
      @Get() async read() {
        void left.promise.then(() => setTimeout(() => watch(this.flaky.call()), 1));
        client.abort();
        await left.promise;
      }
    }
    const { app, url } = await startApp(adapter, { controllers: [Routes], providers: [Flaky] });
    app.getHttpServer().on('request', (_request, response) => response.on('close', () => left.open()));
    await failureOf(fetch(url, client));
    await until(() => app.get(Flaky).runs === 3);
    expect(app.get(Flaky).runs).toBe(3);
  });

  it('retries for a request that is served during beforeApplicationShutdown', async () => {
    const drain = { url: '', answer: undefined };
    @Controller()
    class Routes {
      constructor(readonly flaky: Flaky) {}
      @Get() read() {
        return this.flaky.call();
      }
    }
    // A global module's hooks may run after ours.
    @Global()
    @Module({})
    class Draining {
      async beforeApplicationShutdown() {
        drain.answer ??= await (await fetch(drain.url, { headers: { connection: 'close' } })).text();
      }
    }
    for (const imports of [
      [ResilienceModule.forRoot(), Draining],
      [Draining, ResilienceModule.forRoot()],
    ]) {
      const { app, url } = await startApp(adapter, {
        resilience: false,
        imports,
        controllers: [Routes],
        providers: [Flaky],
      });
      Object.assign(drain, { url, answer: undefined });
      await app.close();
      expect(drain.answer).toBe('3');
    }
  });

  it('gives a request-scoped provider the stale result of an earlier request', async () => {
    const source = jest.fn().mockResolvedValueOnce('good').mockRejectedValue(outage());
    @Controller({ scope: Scope.REQUEST })
    class Routes {
      @Get() @Fallback({ stale: { key: () => 'all' } }) async read() {
        return source();
      }
    }
    const { get } = await startApp(adapter, { controllers: [Routes] });
    expect([(await get('/')).text, (await get('/')).text]).toEqual(['good', 'good']);
  });
});

it('gives each instance of a transient provider, and each bound one, its own stale results', async () => {
  @Injectable({ scope: Scope.TRANSIENT })
  class Prices {
    @Fallback({ stale: { key: (sku) => sku } }) async of(_sku, source) {
      return source();
    }
  }
  const user = () => {
    @Injectable()
    class Shop {
      constructor(@Inject(Prices) readonly prices) {}
    }
    return Shop;
  };
  const shops = [user(), user()];
  const { app, resilience } = await startContext({ providers: [Prices, ...shops] });
  const all = [
    ...shops.map((Shop) => app.get(Shop).prices),
    await app.resolve(Prices),
    resilience.bind(new Prices()),
  ];
  for (const [index, prices] of all.entries()) await prices.of('kettle', () => index);
  expect(await Promise.all(all.map((prices) => prices.of('kettle', () => Promise.reject(outage()))))).toEqual(
    [0, 1, 2, 3],
  );
});

it('gives two classes that run the same unnamed function a circuit each', async () => {
  const { resilience } = await startContext({});
  class Mail {
    client = { ping: () => Promise.reject(outage()) };
    ping() {
      return resilience.execute({ circuitBreaker: {} }, () => this.client.ping());
    }
  }
  class Stock {
    client = { ping: () => 'pong' };
    ping() {
      return resilience.execute({ circuitBreaker: {} }, () => this.client.ping());
    }
  }
  for (let count = 0; count < 10; count++) await failureOf(new Mail().ping());
  expect([(await failureOf(new Mail().ping())).code, await new Stock().ping()]).toEqual([
    'CIRCUIT_OPEN',
    'pong',
  ]);
});

describeWithRedis('a deferring method that an event starts', () => {
  it.each([
    ['runs to its end', () => undefined, 1],
    ['is queued', (run) => run === 1 && Promise.reject(refused()), 2],
  ])('%s, though its emitter times out', async (_, behave, runs) => {
    const [timedOut, signals, done] = [gate(), [], []];
    @Injectable()
    class Orders {
      constructor(readonly events: EventEmitter2) {}
      @Timeout(20) async place() {
        this.events.emit('placed');
        await hang();
      }
      @OnEvent('placed') @Fallback({ defer: true }) async confirm() {
        await detached(() => timedOut.promise);
        await behave(signals.push(currentCall().signal.aborted));
        done.push('confirmed');
      }
    }
    const jobs = bullJobs({ connection: (await startRedis()).url, prefix: 'test', retry: { delay: 10 } });
    const { app } = await startContext({
      resilience: { jobs },
      imports: [EventEmitterModule.forRoot()],
      providers: [Orders],
    });
    await expect(app.get(Orders).place()).rejects.toBeInstanceOf(TimeoutException);
    timedOut.open();
    await until(() => done.length > 0);
    expect(signals).toEqual(Array(runs).fill(false));
  });
});
