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
  @breaker async noFallback() {}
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
  const report = resilience.audit();
  expect(
    report.findings.map(({ rule, operation }) => `${rule} ${operation.replace('Planted.', '')}`),
  ).toEqual([
    'timeout endless',
    'timeout onlyPooled',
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
    ['unguarded', 'not-checked'],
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
