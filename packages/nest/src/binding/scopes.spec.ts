import { expect, it } from '@jest/globals';
import { Controller, Get, Inject, Injectable, Module, Scope } from '@nestjs/common';
import { LazyModuleLoader, REQUEST } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { failureOf, gate, outage, until } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import {
  Bulkhead,
  CircuitBreaker,
  currentRequestId,
  ResilienceModule,
  ResilienceService,
  Resilient,
  Retry,
} from '../../../module/src/index.js';

const defineClient = () => {
  class Client {
    @CircuitBreaker({ consecutiveFailures: 1 }) async call() {
      throw outage();
    }
  }
  return Client;
};
const codeOf = async (client) => (await failureOf(client.call())).code;

class Named {
  @Resilient('stock') async call() {
    throw outage();
  }
  async throughThis() {
    return this.call();
  }
}
const resilience = { policies: { stock: { circuitBreaker: { consecutiveFailures: 1 } } } };

it.each(ADAPTERS)(
  "runs a request-scoped call on its own user's instance, under one breaker (%s)",
  async (adapter) => {
    @Injectable({ scope: Scope.REQUEST })
    class Profile {
      constructor(@Inject(REQUEST) readonly request) {}
      @CircuitBreaker({ consecutiveFailures: 2 }) async load() {
        if (this.request.query.user === 'broken') throw outage();
        return { user: this.request.query.user };
      }
    }
    @Controller()
    class Routes {
      constructor(readonly profile: Profile) {}
      @Get() me() {
        return this.profile.load();
      }
    }
    const { get } = await startApp(adapter, { controllers: [Routes], providers: [Profile] });
    const answers = [];
    for (const user of ['a', 'b', 'broken', 'broken', 'c']) answers.push((await get(`/?user=${user}`)).body);
    expect(answers.map(({ user, error }) => user ?? error.code)).toEqual([
      'a',
      'b',
      'DOWN',
      'DOWN',
      'CIRCUIT_OPEN',
    ]);
  },
);

it.each([
  ['two classes called Client', () => [defineClient(), defineClient()]],
  ['one class registered twice', () => Array(2).fill(defineClient())],
])('gives %s in two modules two breakers', async (_, classes) => {
  const imports = classes().map((useClass, index) => ({
    module: class {},
    providers: [{ provide: `client${index}`, useClass }],
  }));
  const { app } = await startContext({ imports });
  const [first, second] = [app.get('client0'), app.get('client1')];
  expect([await codeOf(first), await codeOf(first), await codeOf(second)]).toEqual([
    'DOWN',
    'CIRCUIT_OPEN',
    'DOWN',
  ]);
});

it.each([
  ['useClass', { useClass: Named }],
  ['useFactory', { useFactory: () => new Named() }],
  ['useValue', { useValue: Object.freeze(new Named()) }],
  ['a transient', { useClass: Named, scope: Scope.TRANSIENT }],
  ['a subclass', { useClass: class extends Named {} }],
])('binds %s to the app, also for a call through this', async (_, provider) => {
  const context = await startContext({ resilience, providers: [{ provide: 'client', ...provider }] });
  await failureOf((await context.app.resolve('client')).throughThis());
  expect(context.resilience.breaker('stock').state).toBe('open');
});

it('binds a lazily loaded provider', async () => {
  @Module({ providers: [Named] })
  class Lazy {}
  const context = await startContext({ resilience });
  const lazy = await context.app.get(LazyModuleLoader).load(() => Lazy);
  await codeOf(lazy.get(Named));
  expect(context.resilience.breaker('stock').state).toBe('open');
});

it('gives a subclass its own state, and lets an override call super', async () => {
  const Base = defineClient();
  class Sub extends Base {
    @Retry() async call() {
      return super.call();
    }
  }
  const { app } = await startContext({ providers: [Base, Sub] });
  expect([await codeOf(app.get(Sub)), await codeOf(app.get(Sub)), await codeOf(app.get(Base))]).toEqual([
    'DOWN',
    'CIRCUIT_OPEN',
    'DOWN',
  ]);
});

it('shares nothing between two apps', async () => {
  const [first, second] = [
    await startContext({ resilience, providers: [Named] }),
    await startContext({ resilience, providers: [Named] }),
  ];
  await codeOf(first.app.get(Named));
  expect([await codeOf(first.app.get(Named)), await codeOf(second.app.get(Named))]).toEqual([
    'CIRCUIT_OPEN',
    'DOWN',
  ]);
});

it('works on a plain instance, from its inline options', async () => {
  const Client = defineClient();
  const client = new Client();
  expect([await codeOf(client), await codeOf(client), await codeOf(new Client())]).toEqual([
    'DOWN',
    'CIRCUIT_OPEN',
    'DOWN',
  ]);
  expect(Reflect.ownKeys(client)).toEqual([]);
});

it('warns once of a named policy on an unbound instance, which bind() mends', async () => {
  const context = await startContext({ resilience });
  await codeOf(new Named());
  await codeOf(new Named());
  expect(context.logs.warnings).toEqual([
    expect.stringMatching(/Named.call names the policy "stock".*bind\(\)/),
  ]);
  await codeOf(context.resilience.bind(new Named()));
  expect(context.resilience.breaker('stock').state).toBe('open');
});

it('works in a testing module that is not started, with or without the module', async () => {
  const Client = defineClient();
  const mocked = await Test.createTestingModule({ providers: [Client] })
    .useMocker(() => ({}))
    .compile();
  const real = await Test.createTestingModule({
    imports: [ResilienceModule.forRoot(resilience)],
    providers: [Named],
  }).compile();
  for (const client of [mocked.get(Client), real.get(Named)]) {
    expect([await codeOf(client), await codeOf(client)]).toEqual(['DOWN', 'CIRCUIT_OPEN']);
  }
});

it.each(ADAPTERS)('gives each waiter of a bulkhead its own request context (%s)', async (adapter) => {
  const held = gate();
  @Controller()
  class Routes {
    @Get() @Bulkhead({ name: 'pool', maxConcurrent: 1, maxQueue: 2 }) async id() {
      await held.promise;
      return currentRequestId();
    }
  }
  const { app, get } = await startApp(adapter, { controllers: [Routes] });
  const answers = Promise.all(['a', 'b', 'c'].map((id) => get('/', { headers: { 'x-request-id': id } })));
  await until(() => app.get(ResilienceService).snapshot().bulkheads[0].queued === 2);
  held.open();
  expect((await answers).map(({ text }) => text)).toEqual(['a', 'b', 'c']);
});
