import { expect, it } from '@jest/globals';
import { Controller, Get, Module, Res, Scope } from '@nestjs/common';
import { failureOf, refused } from '../../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import {
  Bulkhead,
  CircuitBreaker,
  currentCall,
  Fallback,
  ResilienceModule,
  Resilient,
  Retry,
  Timeout,
} from '../../../module/src/index.js';

function clientWith(first, second = () => undefined) {
  class InventoryClient {
    @first @second async stock() {
      throw Object.assign(refused(), {
        attempt: currentCall().attempt,
        remainingMs: currentCall().remainingMs,
      });
    }
  }
  return InventoryClient;
}

const bootFailure = async (options) => (await failureOf(startContext(options))).message;

it.each([
  [
    [Retry({ maxAttempts: Number.NaN })],
    '@Retry on InventoryClient.stock: maxAttempts is NaN; use a whole number, 1 or more.',
  ],
  [
    [Retry({ maxAttempts: 2.5 })],
    '@Retry on InventoryClient.stock: maxAttempts is 2.5; use a whole number, 1 or more.',
  ],
  [
    [Retry({ delay: '2 secnds' })],
    '@Retry on InventoryClient.stock: delay is "2 secnds"; use milliseconds or a duration such as "2s".',
  ],
  [
    [CircuitBreaker({ minimumCalls: 20, window: 10 })],
    '@CircuitBreaker on InventoryClient.stock: minimumCalls is 20, but window holds only 10',
  ],
  [
    [Bulkhead({ maxConcurent: 3 })],
    '@Bulkhead on InventoryClient.stock: maxConcurent is not an option; use maxConcurrent.',
  ],
  [[Timeout('soon')], '@Timeout on InventoryClient.stock: the argument is "soon"'],
  [[Fallback('soldOut')], '@Fallback on InventoryClient.stock: InventoryClient has no method "soldOut"'],
  [[Fallback('stock')], 'it names the method itself'],
  [
    [Resilient('inventry')],
    '@Resilient on InventoryClient.stock: there is no policy named "inventry"; use "inventory".',
  ],
  [[Resilient('toString')], 'there is no policy named "toString"; add it to policies'],
  [[Resilient(undefined)], '@Resilient on InventoryClient.stock: name is missing; use a name'],
  [[Retry(), Retry()], '@Retry on InventoryClient.stock: it is used more than once'],
])('does not start with a wrong decorator (%#)', async (decorators, message) => {
  for (const scope of [Scope.DEFAULT, Scope.REQUEST]) {
    const providers = [{ provide: 'client', useClass: clientWith(...decorators), scope }];
    expect(await bootFailure({ resilience: { policies: { inventory: {} } }, providers })).toContain(message);
  }
});

it.each([
  [
    { policies: { stock: { retry: { delay: 'x' } } } },
    'ResilienceModule.forRoot: policies.stock.retry.delay is "x"',
  ],
  [{ policies: { stock: { idempotent: true } } }, 'policies.stock.idempotent is not an option here'],
  [{ defaults: { retry: { idempotent: true } } }, 'defaults.retry.idempotent is not an option here'],
  [
    { policies: { stock: { circuitBreaker: { window: 5, minimumCalls: 6 } } } },
    'policies.stock.circuitBreaker: minimumCalls is 6',
  ],
  [{ polices: {} }, 'polices is not an option; use policies.'],
])('does not start with the module options %j', async (resilience, message) => {
  expect(await bootFailure({ resilience })).toContain(message);
});

it('lists the faults of all providers at once', async () => {
  const message = await bootFailure({
    providers: [clientWith(Retry({ jitter: 2 })), clientWith(Timeout(-1))],
  });
  expect(message.split('\n')).toHaveLength(2);
});

it.each([
  [
    CircuitBreaker({ name: 'x', openFor: '5s' }),
    CircuitBreaker({ name: 'x' }),
    /breaker "x" has openFor { min: 500, max: 10000 } here, but 5000 at/,
  ],
  [
    Bulkhead({ name: 'x', maxQueue: 1 }),
    Bulkhead({ name: 'x', maxQueue: 2 }),
    /bulkhead "x" has maxQueue 2 here, but 1 at/,
  ],
])('does not start with two settings for one shared state (%#)', async (first, second, message) => {
  expect(await bootFailure({ providers: [clientWith(first), clientWith(second)] })).toMatch(message);
});

it('starts with one setting that is spelt in two ways', async () => {
  const providers = ['5s', 5_000].map((openFor) => clientWith(CircuitBreaker({ name: 'x', openFor })));
  expect((await startContext({ providers })).resilience.snapshot().circuits).toHaveLength(1);
});

it.each([Retry(), Fallback({ value: 1 })])(
  'refuses a second answer from a handler that takes @Res() (%#)',
  async (decorator) => {
    const controllerWith = (passthrough) => {
      @Controller()
      class Routes {
        @Get() @decorator async send(@Res({ passthrough }) _response) {}
      }
      return Routes;
    };
    expect(await bootFailure({ controllers: [controllerWith(false)] })).toContain('passthrough: true');
    await startContext({ controllers: [controllerWith(true)] });
  },
);

it('does not start with the module imported twice or bare', async () => {
  expect(await bootFailure({ imports: [ResilienceModule.forRoot()] })).toContain('more than once');
  expect(await bootFailure({ resilience: false, imports: [ResilienceModule] })).toContain('forRoot()');
});

it('warns of a name that nearly matches a policy', async () => {
  const { logs } = await startContext({
    resilience: { policies: { inventory: {} } },
    providers: [clientWith(Retry({ name: 'inventroy' }))],
  });
  expect(logs.warnings).toEqual([expect.stringContaining('Did you mean "inventory"?')]);
});

it.each([
  ['defaults switch nothing on', [Bulkhead()], 1],
  ['defaults beat the built-in values', [Retry()], 2],
  ['a named policy beats defaults', [Retry({ name: 'stock' })], 4],
  ['@Resilient applies the named policy', [Resilient('stock')], 4],
  ['inline options beat the named policy', [Resilient('stock'), Retry({ maxAttempts: 5 })], 5],
  ['an undefined option says nothing', [Retry({ name: 'stock', maxAttempts: undefined })], 4],
])('%s', async (_, decorators, attempts) => {
  const Client = clientWith(...decorators);
  const resilience = {
    defaults: { retry: { maxAttempts: 2, delay: 0 } },
    policies: { stock: { retry: { maxAttempts: 4 } } },
  };
  const { app } = await startContext({ resilience, providers: [Client] });
  expect((await failureOf(app.get(Client).stock())).attempt).toBe(attempts);
});

it("takes a named policy's timeout for a decorator that has only the name", async () => {
  const Client = clientWith(CircuitBreaker({ name: 'stock' }));
  const { app } = await startContext({
    resilience: { policies: { stock: { timeout: '2s' } } },
    providers: [Client],
  });
  expect((await failureOf(app.get(Client).stock())).remainingMs).toBeLessThanOrEqual(2_000);
});

it('takes its options from other providers with forRootAsync', async () => {
  @Module({ providers: [{ provide: 'env', useValue: { ATTEMPTS: '4' } }], exports: ['env'] })
  class Config {}
  const useFactory = async (env) => ({
    policies: { stock: { retry: { maxAttempts: env.ATTEMPTS, delay: 0 } } },
  });
  const Client = clientWith(Resilient('stock'));
  const imports = [ResilienceModule.forRootAsync({ imports: [Config], inject: ['env'], useFactory })];
  const { app } = await startContext({ resilience: false, imports, providers: [Client] });
  expect((await failureOf(app.get(Client).stock())).attempt).toBe(4);
});
