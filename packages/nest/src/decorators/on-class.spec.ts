import { describe, expect, it } from '@jest/globals';
import { applyDecorators, SetMetadata } from '@nestjs/common';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { lastValueFrom, Observable, of } from 'rxjs';
import {
  codeOf,
  oneAtOnce,
  retry,
  secondAttempt,
  start,
  touchyBreaker,
} from '../../../../libs/test-kit/src/class-policies.js';
import { failureOf, gate, outage, refused, sleep } from '../../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import {
  Bulkhead,
  CircuitBreaker,
  currentCall,
  Fallback,
  Resilient,
  Retry,
  Timeout,
} from '../../../module/src/index.js';

/** Another library's decorator, whose wrapper is not `async`. */
const traced = (calls) => (_target, _key, descriptor) => {
  const { value } = descriptor;
  descriptor.value = function (...args) {
    calls.push(value.name);
    return value.apply(this, args);
  };
};

const namesIn = (items) => items.map(({ name, operation }) => name ?? operation);

describe('the methods that it covers', () => {
  it('are those that are async or declared to return a promise, and no others', async () => {
    @retry
    class Client {
      static async fromClass() {
        return 'static';
      }
      get broken() {
        throw new Error('A getter was run');
      }
      async plain() {
        return secondAttempt();
      }
      @SetMetadata('a', 1) declared(): Promise<number> {
        return Promise.resolve().then(secondAttempt);
      }
      @traced([]) async wrapped() {
        return secondAttempt();
      }
      synchronous(a, b) {
        return a + b;
      }
      @SetMetadata('a', 1) observable(): Observable<number> {
        return of(1);
      }
      async *generator() {
        yield 1;
      }
    }
    const { client, resilience, logs } = await start(Client);
    expect([await client.plain(), await client.declared(), await client.wrapped()]).toEqual([2, 2, 2]);
    expect([client.synchronous(1, 2), client.synchronous.name, client.synchronous.length]).toEqual([
      3,
      'synchronous',
      2,
    ]);
    expect([await lastValueFrom(client.observable()), (await client.generator().next()).value]).toEqual([
      1, 1,
    ]);
    expect(namesIn(resilience.audit().operations)).toEqual([
      'Client.plain',
      'Client.declared',
      'Client.wrapped',
    ]);
    expect([Object.keys(Client.prototype), logs.warnings]).toEqual([[], []]);
  });

  it('leave out one that only turns out to return a promise, with one warning', async () => {
    @retry
    class Client {
      async outer() {
        return this.helper();
      }
      helper() {
        return Promise.resolve(1);
      }
      find(): Promise<number> {
        return Promise.reject(refused());
      }
    }
    const { client, logs } = await start(Client);
    await client.outer();
    expect([await codeOf(client.find()), await codeOf(client.find())]).toEqual([
      'ECONNREFUSED',
      'ECONNREFUSED',
    ]);
    expect(logs.warnings).toEqual([
      'Client.find returns a promise but is not async, so @Retry on its class does not cover it; mark it async.',
    ]);
  });

  it('leave a lazy query as it is', async () => {
    let runs = 0;
    // oxlint-disable-next-line unicorn/no-thenable -- A query builder runs when it is awaited.
    const query = { then: (resolve) => resolve(++runs), toSQL: () => 'select 1' };
    @retry
    class Client {
      build() {
        return query;
      }
      @SetMetadata('a', 1) typed(): PromiseLike<number> {
        return query;
      }
      @Timeout('1m') guarded() {
        return query;
      }
    }
    const { client, logs } = await start(Client);
    expect([client.build() === query, client.typed() === query]).toEqual([true, true]);
    expect(client.guarded().toSQL()).toBe('select 1');
    await sleep(5);
    expect([runs, await client.guarded(), logs.warnings]).toEqual([0, 1, []]);
  });

  it('leave out lifecycle hooks and fallback methods, which run while the circuit is open', async () => {
    const hooks = [];
    @touchyBreaker
    class Client {
      async onModuleInit() {
        hooks.push(currentCall().remainingMs);
      }
      async onModuleDestroy() {
        await sleep(1);
        hooks.push(await this.flush());
      }
      @Timeout('1m') async onApplicationShutdown() {
        hooks.push(await this.flush());
      }
      async flush() {
        return 'flushed';
      }
      @Fallback('cached') async stock() {
        throw outage();
      }
      @Fallback({ method: 'listed' }) async price() {}
      async cached() {
        return 'cached';
      }
      async listed() {
        return 'listed';
      }
    }
    const { client, app } = await start(Client);
    expect([await client.stock(), await client.price(), await client.cached()]).toEqual([
      'cached',
      'listed',
      'cached',
    ]);
    expect(await codeOf(client.flush())).toBe('CIRCUIT_OPEN');
    await app.close();
    expect(hooks).toEqual([Infinity, 'flushed', 'flushed']);
  });

  it('are covered on an instance that no app has made', async () => {
    @applyDecorators(retry, oneAtOnce)
    class Client {
      async call() {
        return secondAttempt();
      }
    }
    expect(await new Client().call()).toBe(2);
  });
});

describe('the state of a class', () => {
  const defineClient = (...decorators) => {
    @applyDecorators(...decorators)
    class Client {
      async first(work) {
        return work();
      }
      async second() {
        return 'second';
      }
    }
    return Client;
  };

  it('is one breaker and one pool, under the name of the class', async () => {
    const { client, resilience } = await start(defineClient(touchyBreaker, oneAtOnce));
    const [work, events] = [gate(), []];
    resilience.events$.subscribe(
      ({ type, policy, operation }) => type === 'failure' && events.push(`${policy} ${operation}`),
    );
    const first = failureOf(client.first(() => work.promise));
    expect(await codeOf(client.second())).toBe('SERVICE_BUSY');
    work.fail(outage());
    await first;
    expect(await codeOf(client.second())).toBe('CIRCUIT_OPEN');
    expect(resilience.snapshot()).toMatchObject({
      circuits: [{ name: 'Client', state: 'open' }],
      bulkheads: [{ name: 'Client' }],
    });
    expect(events).toEqual(['Client Client.second', 'Client Client.first', 'Client Client.second']);
    resilience.breaker('Client').reset();
    expect(await client.second()).toBe('second');
  });

  it('is not shared with another class of the same name, unless both name it', async () => {
    const named = CircuitBreaker({ name: 'stock', consecutiveFailures: 1, openFor: '1h' });
    const providers = [touchyBreaker, touchyBreaker, named, named].map((each) => defineClient(each));
    const { app } = await startContext({ providers });
    const [a, b, c, d] = providers.map((each) => app.get(each));
    for (const client of [a, c]) await failureOf(client.first(() => Promise.reject(outage())));
    expect([await b.second(), await codeOf(d.second())]).toEqual(['second', 'CIRCUIT_OPEN']);
  });

  it('follows named settings, also when they change', async () => {
    const { client, resilience } = await start(defineClient(Resilient('stock'), oneAtOnce), {
      resilience: { policies: { stock: { retry: { maxAttempts: 1, delay: 0 }, circuitBreaker: {} } } },
    });
    expect(await codeOf(client.first(secondAttempt))).toBe('ECONNREFUSED');
    resilience.configure('stock', { retry: { maxAttempts: 2 }, timeout: '1m' });
    expect(await client.first(secondAttempt)).toBe(2);
    expect(await client.first(() => currentCall().remainingMs)).toBeLessThanOrEqual(60_000);
    expect(resilience.snapshot()).toMatchObject({
      circuits: [{ name: 'stock' }],
      bulkheads: [{ name: 'stock', maxConcurrent: 1 }],
    });
  });

  it.each([
    [[Retry({ idempotent: true })], '@Retry on Client: idempotent is about one method'],
    [[Retry({ idempotencyKey: () => 'a' })], '@Retry on Client: idempotencyKey is about one method'],
    [[Resilient('stock', { idempotent: true })], '@Resilient on Client: idempotent is about one method'],
    [[Resilient('stok')], '@Resilient on Client: there is no policy named "stok"; use "stock".'],
    [[Timeout('soon')], '@Timeout on Client: the argument is "soon"'],
    [[CircuitBreaker({ minimumCalls: 20, window: 10 })], '@CircuitBreaker on Client: minimumCalls is 20'],
    [[Retry(), Retry()], '@Retry on Client: it is used more than once'],
  ])('is checked at the start, and a fault is named once (%#)', async (decorators, expected) => {
    const { message } = await failureOf(
      start(defineClient(...decorators), { resilience: { policies: { stock: {} } } }),
    );
    expect(message.split('\n')).toEqual([expect.stringContaining(expected)]);
  });

  it('cannot have a fallback', () => {
    expect(() => defineClient(Fallback({ value: 1 }))).toThrow(
      '@Fallback on Client: it cannot stand on a class',
    );
  });
});

describe("a method's own decorator", () => {
  const settingsOf = (resilience) =>
    Object.fromEntries(
      resilience
        .audit()
        .operations.map(({ operation, retry: own, circuitBreaker, bulkhead, timeout }) => [
          operation.split('.')[1],
          [own?.maxAttempts, circuitBreaker?.name, bulkhead?.name, timeout.attempt, timeout.total].join(' '),
        ]),
    );
  const policies = {
    stock: { retry: { maxAttempts: 5 }, circuitBreaker: {}, bulkhead: { maxConcurrent: 9 }, timeout: 50 },
    other: { retry: { maxAttempts: 7 } },
  };
  class Methods {
    async plain() {}
    @Retry({ idempotent: true }) async retried() {}
    @Timeout(99) async slow() {}
    @touchyBreaker @oneAtOnce async apart() {}
    @Resilient('other') async named() {}
  }

  it("replaces the class's of its kind, and keeps the others", async () => {
    @Retry({ maxAttempts: 5 })
    @CircuitBreaker()
    @Bulkhead()
    @Timeout({ attempt: 50, total: 500 })
    class Client extends Methods {}
    expect(settingsOf((await start(Client, { resilience: { policies } })).resilience)).toEqual({
      plain: '5 Client Client 50 500',
      retried: '3 Client Client 50 500',
      slow: '5 Client Client 99 Infinity',
      apart: '5 Client.apart Client.apart 50 500',
      named: '7 Client Client 50 500',
    });
  });

  it('overrides the settings of the named policy of the class, with state of its own', async () => {
    @Resilient('stock')
    class Client extends Methods {}
    expect(settingsOf((await start(Client, { resilience: { policies } })).resilience)).toEqual({
      plain: '5 stock stock 50 Infinity',
      retried: '5 stock stock 50 Infinity',
      slow: '5 stock stock 99 Infinity',
      apart: '5 Client.apart Client.apart 50 Infinity',
      named: '7   30000 Infinity',
    });
  });

  it('says that the method is idempotent, and no other', async () => {
    const runs = [];
    @retry
    class Client {
      @Retry({ idempotent: true, delay: 0 }) async read() {
        runs.push('read');
        throw outage();
      }
      async write() {
        runs.push('write');
        throw outage();
      }
    }
    const { client } = await start(Client);
    for (const call of [() => client.read(), () => client.write()]) await failureOf(call());
    expect(runs).toEqual(['read', 'read', 'read', 'write']);
  });

  it("keeps its place among other libraries' decorators", async () => {
    const [above, below, alone] = [[], [], []];
    @CircuitBreaker()
    @retry
    class Client {
      @traced(above) @retry @traced(below) async own() {
        return secondAttempt();
      }
      @traced(alone) async covered() {
        return secondAttempt();
      }
    }
    const { client } = await start(Client);
    await Promise.all([client.own(), client.covered()]);
    expect([above.length, below.length, alone.length]).toEqual([1, 2, 2]);
  });

  it("may be @Tool, whose settings win over the class's", async () => {
    @Retry({ delay: 0, maxAttempts: 5 })
    @CircuitBreaker()
    class Tools {
      @Tool('plain') async plain() {
        return secondAttempt();
      }
      @Tool('once', { retry: { maxAttempts: 1 } }) async once() {}
    }
    const { app, resilience } = await start(Tools, { imports: [ToolsModule.register()] });
    expect(await app.get(ToolExecutor).call('plain', {})).toBe(2);
    expect(settingsOf(resilience)).toEqual({
      plain: '5 Tools  30000 Infinity',
      once: '1 Tools  30000 Infinity',
    });
  });
});
