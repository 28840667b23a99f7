import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, it } from '@jest/globals';
import { Controller, Get, Header, Param, Query } from '@nestjs/common';
import { context, SpanStatusCode } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import {
  Bulkhead,
  BusinessException,
  CircuitBreaker,
  Fallback,
  RateLimit,
  ResilienceService,
  Resilient,
} from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { OpenTelemetryModule } from 'nestjs-breakwater/opentelemetry';
import { PrometheusMetricsModule } from 'nestjs-breakwater/prometheus';
import { Registry } from 'prom-client';
import { Load } from '../../../../libs/load/src/index.js';
import { afterTest, AMPLE_MS, hang, startServer } from '../../../../libs/test-kit/src/fixtures.js';
import { startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWith } from '../../../../libs/test-kit/src/programs.js';
import { metricsListener } from './metrics-listener.js';

class OnDemandReader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

async function start(options = {}) {
  const [registry, reader, exporter, dependency] = [
    new Registry(),
    new OnDemandReader(),
    new InMemorySpanExporter(),
    await startServer(),
  ];
  const tracerProvider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  afterTest(() => context.disable());

  @Controller()
  class Routes {
    @Get('metrics') @Header('content-type', registry.contentType) metrics() {
      return registry.metrics();
    }
    @Get('stock') stock() {
      return tracerProvider
        .getTracer('test')
        .startActiveSpan('request', (span) => this.ask().finally(() => span.end()));
    }
    @Get('unguarded') unguarded() {
      return tracerProvider.getTracer('test').startActiveSpan('request', (span) =>
        fetch(dependency.url)
          .then((response) => response.text())
          .finally(() => span.end()),
      );
    }
    @Get('users/:id') @RateLimit({ limit: 1, per: '1m', by: (request) => request.params.id }) user(
      @Param('id') id,
      @Query('code') code,
    ) {
      if (code) throw new BusinessException(code, 'x');
      return this.perKey(id);
    }
    @Fallback({ value: 'stale' }) @Resilient('stock') async ask() {
      return (await createFetch()(`${dependency.url}/?key=secret`)).text();
    }
    @CircuitBreaker({ name: 'keyed', key: (id) => id }) @Bulkhead({ maxConcurrent: 99 }) async perKey(_id) {}
  }

  const stock = {
    timeout: AMPLE_MS,
    retry: { delay: 1 },
    circuitBreaker: { consecutiveFailures: 4 },
    bulkhead: {},
  };
  const app = await startApp('fastify', {
    controllers: [Routes],
    resilience: { policies: { stock }, ...options },
    imports: [
      PrometheusMetricsModule.register({ registry }),
      OpenTelemetryModule.register({
        tracerProvider,
        meterProvider: new MeterProvider({ readers: [reader] }),
      }),
    ],
  });

  const scrape = async () => {
    const lines = (await app.get('/metrics')).text
      .split('\n')
      .filter((line) => line.startsWith('breakwater_'));
    return Object.fromEntries(
      lines.map((line) => [
        line.slice('breakwater_'.length, line.lastIndexOf(' ')).replaceAll('"', ''),
        Number(line.split(' ').at(-1)),
      ]),
    );
  };
  const collect = async () => {
    const { metrics } = (await reader.collect()).resourceMetrics.scopeMetrics[0];
    const pointsOf = ({ descriptor, dataPoints }) =>
      dataPoints.map(({ attributes, value }) => [
        [descriptor.name, ...Object.values(attributes)].join(' '),
        value.count ?? value,
      ]);
    return Object.fromEntries(metrics.flatMap(pointsOf));
  };
  return { ...app, dependency, exporter, scrape, collect };
}

it('counts in Prometheus and OpenTelemetry what the dependency saw, and traces each attempt', async () => {
  const { get, dependency, scrape, collect, exporter } = await start();
  // Recovers; is refused; times out; fails until the circuit opens; is turned away.
  dependency.next(503, 'healthy', 404, 'hang', 503, 503, 503);
  for (let count = 0; count < 5; count++) await get('/stock');
  expect(dependency.calls).toBe(7);

  expect(await scrape()).toMatchObject({
    'attempts_total{policy=stock}': dependency.calls,
    'calls_total{policy=stock,outcome=success}': 1,
    'calls_total{policy=stock,outcome=business}': 1,
    'calls_total{policy=stock,outcome=system}': 3,
    'retries_total{policy=stock}': 3,
    'retries_withheld_total{policy=stock,reason=not-idempotent}': 1,
    'timeouts_total{policy=stock,scope=attempt}': 1,
    'rejections_total{policy=stock,reason=circuit-open}': 1,
    'fallbacks_total{policy=stock}': 3,
    'call_duration_seconds_count{policy=stock}': 5,
    'circuit_state{policy=stock,state=open}': 1,
    'circuit_state{policy=stock,state=closed}': 0,
    'bulkhead_capacity{policy=stock}': 30,
    'http_errors_total{code=UPSTREAM_ERROR,kind=business,status=502}': 1,
  });
  expect(await scrape()).not.toHaveProperty('store_up');
  expect(await collect()).toMatchObject({
    'breakwater.attempts stock': dependency.calls,
    'breakwater.retries stock': 3,
    'breakwater.call_duration stock': 5,
    'breakwater.circuit_state stock open': 1,
  });

  const spans = exporter.getFinishedSpans();
  const traces = spans
    .filter(({ name }) => name === 'request')
    .map((request) => [
      spans
        .filter((span) => span.parentSpanContext?.spanId === request.spanContext().spanId)
        .map(({ status }) => (status.code === SpanStatusCode.ERROR ? 'error' : 'ok'))
        .join(' '),
      request.events.map(({ name }) => name.replace('breakwater.', '')).join(' '),
    ]);
  expect(traces).toEqual([
    ['error ok', 'retry'],
    ['ok', ''],
    ['error', 'retry-withheld fallback'],
    ['error error error', 'retry retry circuit fallback'],
    ['', 'rejected fallback'],
  ]);
  expect(spans).toHaveLength(5 + dependency.calls);
  expect(
    JSON.stringify(spans.map(({ attributes, status, events }) => [attributes, status, events])),
  ).not.toContain('secret');
});

it('counts and traces what protectClients did, by address', async () => {
  const { get, dependency, scrape, collect, exporter } = await start({ protectClients: true });
  const address = new URL(dependency.url).host;
  dependency.next({ headers: { connection: 'close' } });
  await get('/unguarded');
  await dependency.stop();
  await get('/unguarded');
  expect(await scrape()).toMatchObject({
    [`protections_total{server=http,address=${address},action=held}`]: 1,
  });
  expect(await collect()).toMatchObject({ [`breakwater.protections http ${address} held`]: 1 });
  const events = exporter.getFinishedSpans().flatMap((span) => span.events);
  expect(events.filter(({ name }) => name === 'breakwater.protection')).toMatchObject([
    {
      attributes: {
        'breakwater.action': 'held',
        'breakwater.address': address,
        'breakwater.code': 'ECONNREFUSED',
      },
    },
  ]);
});

it('counts the addresses beyond 100 as one', () => {
  const addresses = new Set();
  const listener = metricsListener({ counter: () => (labels) => addresses.add(labels.address) });
  for (let port = 1; port <= 300; port++)
    listener({ type: 'protection', action: 'held', server: 'http', address: `hooks.test:${port}` });
  expect([addresses.size, addresses.has('other')]).toEqual([101, true]);
});

it('adds no series for 10,000 distinct keys, users and paths', async () => {
  const { url, scrape, collect, logs } = await start();
  const load = new Load(Number(new URL(url).port), 20);
  afterTest(() => load.close());
  const visit = (from, to, paths) =>
    Promise.all(
      Array.from({ length: to - from }, (_, index) => paths(from + index))
        .flat()
        .map((path) => load.send({ path })),
    );
  const series = async () => [...Object.keys(await scrape()), ...Object.keys(await collect())];

  await visit(0, 1, (id) => [`/users/${id}`, `/users/${id}`, `/no/${id}`]);
  const before = await series();
  await visit(1, 10_001, (id) => [`/users/${id}`, `/no/${id}`]);
  expect([await series(), (await scrape())['attempts_total{policy=keyed}'], logs.errors]).toEqual([
    before,
    10_001,
    [],
  ]);

  await visit(0, 300, (id) => [`/users/x${id}?code=C${id}`]);
  expect(Object.keys(await scrape()).filter((name) => name.startsWith('http_errors'))).toHaveLength(101);
}, 360_000);

describeWith(
  'promtool',
  'unpack it from Debian with: apt-get download prometheus && dpkg -x prometheus_*.deb DIR',
)('promtool', () => {
  const promtool = (args, input) => execFileSync('promtool', args, { encoding: 'utf8', input });

  it('finds the alert rules quiet in health, and all firing in an outage', () => {
    expect(promtool(['check', 'rules', 'monitoring/alerts.yml'])).toContain('SUCCESS: 9 rules');
    expect(promtool(['test', 'rules', 'packages/integrations/src/prometheus/alerts.test.yml'])).toContain(
      'SUCCESS',
    );
  });

  it('finds nothing wrong in a real scrape, which has every metric that the rules use', async () => {
    const { get } = await start();
    await get('/stock');
    const { text } = await get('/metrics');
    expect(promtool(['check', 'metrics'], text)).toBe('');
    for (const name of readFileSync('monitoring/alerts.yml', 'utf8').match(/breakwater_\w+/g))
      expect(text).toContain(`# TYPE ${name} `);
  });
});

it("gives the present value of an 'auto' limit as the bulkhead's capacity", async () => {
  const { scrape, app } = await start();
  const resilience = app.get(ResilienceService);
  const policy = { name: 'sized', bulkhead: { maxConcurrent: 'auto', min: 2, max: 50 }, timeout: 20 };
  const call = () => resilience.execute(policy, hang).catch(() => undefined);
  await call();
  expect(await scrape()).toMatchObject({ 'bulkhead_capacity{policy=sized}': 50 });
  for (let count = 0; count < 30; count++) await call();
  expect(await scrape()).toMatchObject({ 'bulkhead_capacity{policy=sized}': 2 });
});
