import { expect, it } from '@jest/globals';
import { Catch, ConsoleLogger, Controller, Get, UseFilters } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { PrometheusMetricsModule } from 'nestjs-breakwater/prometheus';
import { Registry } from 'prom-client';
import { startServer } from '../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import {
  Bulkhead,
  CircuitBreaker,
  defineErrors,
  Fallback,
  RateLimit,
  Resilient,
  Retry,
  Timeout,
} from '../../module/src/index.js';

const [breaker, fallback, per] = [CircuitBreaker(), Fallback({ value: 1 }), '1m'];

@Controller()
class Sound {
  @Retry() @Timeout({ attempt: '2s', total: '5s' }) @breaker @fallback async call() {}
  @Get() @RateLimit({ limit: 9, per, by: 'user' }) route() {}
  @Get() @RateLimit(false) health() {}
}

@Controller()
class Planted {
  @Timeout(false) @breaker @fallback async endless() {}
  @Bulkhead() @Get() @RateLimit(false) async onlyPooled() {}
  @Retry({ maxAttempts: 6 }) @breaker @fallback async stubborn() {}
  @Retry({ delay: 0 }) @breaker @fallback async hasty() {}
  @Retry({ jitter: 0 }) @breaker @fallback async inStep() {}
  @Retry({ budget: false }) @breaker @fallback async unbudgeted() {}
  @Retry() @Timeout({ attempt: '3s', total: '5s' }) @breaker @fallback async cramped() {}
  @Retry({ retryOn: [Error] }) @breaker @fallback async indiscriminate() {}
  @Retry() async noBreaker() {}
  @CircuitBreaker({ consecutiveFailures: 1 }) @fallback async touchy() {}
  @CircuitBreaker({ openFor: '1h' }) @fallback async grudging() {}
  @breaker async noFallback(url) {
    await fetch(url);
  }
  @Get() unlimited() {}
  @Get() @RateLimit({ limit: 9, per, by: 'ip' }) byAddress() {}
}

@Catch()
class CatchAll {
  catch() {}
}

const statusesOf = ({ checks }) => Object.fromEntries(checks.map(({ rule, status }) => [rule, status]));

it('finds each planted fault, and nothing else', async () => {
  const { app, resilience } = await startContext({
    controllers: [Sound, Planted],
    providers: [{ provide: APP_FILTER, useClass: CatchAll }],
    resilience: { errors: { codes: [defineErrors({ orderMissing: { status: 404, message: 'x' } })] } },
  });
  app.useLogger(false);
  await app.get(Planted).noFallback((await startServer()).url);
  const report = resilience.audit();
  expect(
    report.findings.map(
      ({ rule, operation, operations = operation }) =>
        `${rule} ${String(operations).replaceAll('Planted.', '')}`,
    ),
  ).toEqual([
    'timeout endless,onlyPooled',
    'retry stubborn',
    'retry hasty',
    'retry inStep',
    'retry unbudgeted',
    'retry cramped',
    'transient indiscriminate',
    'breaker noBreaker',
    'breaker touchy',
    'breaker grudging',
    'fallback noFallback',
    'rate-limit unlimited',
    'rate-limit byAddress',
    'filter app',
    'codes app',
    'logging app',
    'metrics app',
  ]);
  expect(Object.entries(statusesOf(report)).filter(([, status]) => status !== 'failed')).toEqual([
    ['unguarded', 'passed'],
    ['internals', 'not-checked'],
    ['faults', 'not-checked'],
  ]);
});

it('passes all thirteen checks of an app that has done everything', async () => {
  const { app, resilience } = await startContext({
    controllers: [Sound],
    imports: [PrometheusMetricsModule.register({ registry: new Registry() })],
    resilience: {
      chaos: true,
      errors: { codes: [defineErrors({ ORDER_MISSING: { status: 404, message: 'x' } })] },
    },
  });
  resilience.chaos.inject('Sound.call', { error: true })();
  app.useLogger(new ConsoleLogger());
  const { url } = await startServer();
  await resilience.execute({ timeout: '1m' }, () => fetch(url));
  const report = resilience.audit();
  expect([report.findings, Object.values(statusesOf(report))]).toEqual([[], Array(13).fill('passed')]);
  expect(report.operations).toMatchObject([
    {
      operation: 'Sound.call',
      timeout: { attempt: 2_000, total: 5_000 },
      retry: { maxAttempts: 3 },
      fallbacks: ['value'],
    },
  ]);
  expect(report.toMarkdown()).toContain(
    '| Sound.call | attempt 2 s, total 5 s | 3 attempts, exponential from 200 ms | Sound.call: 10 or more in a row, open 500 ms to 10 s | none | none | value |',
  );
});

it('reports what it cannot check as not checked', async () => {
  @Controller()
  class Custom {
    @Retry({ backoff: () => 1, retryOn: (error) => error.response.retry }) @breaker @fallback async call() {}
    @Get() @RateLimit(false) @UseFilters(new CatchAll()) route() {}
  }
  const { resilience } = await startContext({ controllers: [Custom] });
  resilience.events$.subscribe();
  const unchecked = Object.entries(statusesOf(resilience.audit())).filter(
    ([, status]) => status === 'not-checked',
  );
  expect(unchecked.map(([rule]) => rule)).toEqual([
    'unguarded',
    'retry',
    'transient',
    'codes',
    'internals',
    'logging',
    'metrics',
    'faults',
  ]);
  expect(statusesOf((await startContext({})).resilience.audit())).toMatchObject({
    timeout: 'not-checked',
    'rate-limit': 'not-checked',
  });
});

it('keeps a name from becoming markup in the Markdown', async () => {
  class Client {
    @Bulkhead({ name: 'a|<b>\n#' }) async call() {}
  }
  expect((await startContext({ providers: [Client] })).resilience.audit().toMarkdown()).toContain(
    String.raw`a\|\<b\> #: 30 at once`,
  );
});

/** A class whose methods all have one named policy, and call `url` with the HTTP method that they are given. */
function clientWith(names, url) {
  class Client {}
  for (const name of names) {
    const descriptor = {
      configurable: true,
      writable: true,
      value: async (method) => (await fetch(url, { method })).status,
    };
    Object.defineProperty(
      Client.prototype,
      name,
      Resilient('api')(Client.prototype, name, descriptor) ?? descriptor,
    );
  }
  return Client;
}
const under = ({ findings }, wanted) => findings.filter(({ rule }) => rule === wanted);
const POLICIES = { policies: { api: { retry: { jitter: 0 }, circuitBreaker: {} } } };
const TWO_HUNDRED = Array.from({ length: 200 }, (_, index) => `call${index}`);

it('gives one finding for one policy on 200 methods, less those that are accepted', async () => {
  const { resilience } = await startContext({ providers: [clientWith(TWO_HUNDRED)], resilience: POLICIES });
  expect(resilience.audit().findings).toMatchObject([
    {
      rule: 'retry',
      operation: 'Client.call0 and 199 more',
      operations: TWO_HUNDRED.map((name) => `Client.${name}`),
    },
    { rule: 'metrics' },
  ]);
  const some = resilience.audit({ accept: ['metrics', { rule: 'retry', operation: 'call19' }] });
  expect(some.findings).toMatchObject([{ operation: 'Client.call0 and 188 more' }]);
  const none = resilience.audit({ accept: ['metrics', 'retry'] });
  expect([none.findings, none.checks.find(({ rule }) => rule === 'retry')]).toMatchObject([
    [],
    { status: 'not-checked', note: 'Its findings were accepted.' },
  ]);
});

it.each([[['retries']], [[{ rule: 'retry', step: 'call' }]], [[null]]])(
  'refuses to accept %j',
  async (accept) => {
    const { resilience } = await startContext({});
    expect(() => resilience.audit({ accept })).toThrow(/audit.*accept.*or of \{ rule, operation \}/);
  },
);

it('advises a fallback only for methods that were seen to read and no more', async () => {
  const Client = clientWith(['stock', 'price', 'debit', 'unused', 'createOrder'], (await startServer()).url);
  const { app, resilience } = await startContext({ providers: [Client], resilience: POLICIES });
  expect(statusesOf(resilience.audit()).fallback).toBe('not-checked');
  const client = app.get(Client);
  await Promise.all([
    client.stock('GET'),
    client.price('GET'),
    client.debit('GET'),
    client.createOrder('GET'),
  ]);
  await client.debit('POST');
  expect(under(resilience.audit(), 'fallback')).toMatchObject([
    { operations: ['Client.stock', 'Client.price'] },
  ]);
});

it('advises no fallback for a method whose writes a full list of callers does not show', async () => {
  const [database, cache] = [await startServer(), await startServer()];
  const Client = clientWith(TWO_HUNDRED, database.url);
  class Orders {
    @Resilient('api') async finish() {
      await fetch(cache.url);
      await fetch(database.url, { method: 'POST' });
    }
  }
  const { app, resilience } = await startContext({ providers: [Client, Orders], resilience: POLICIES });
  for (const name of TWO_HUNDRED.slice(0, 60)) await app.get(Client)[name]('POST');
  await app.get(Orders).finish();
  expect(under(resilience.audit(), 'fallback')).toEqual([]);
});

it('shows the entry of accept that is wrong', async () => {
  const { resilience } = await startContext({});
  expect(() => resilience.audit({ accept: ['metrics', { rule: 'retry', operations: 'call' }] })).toThrow(
    /accept\W1\W* is \{ rule, operations \}/,
  );
});
