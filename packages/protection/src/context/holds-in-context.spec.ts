// What the async context says about a hold or a resend, with fetch as the client.
import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { CircuitBreaker, Fallback, ResilienceService, Retry, Timeout } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import {
  afterTest,
  AMPLE_MS,
  failureOf,
  outage,
  startServer,
  until,
} from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS } from '../../../../libs/test-kit/src/nest-app.js';
import { startProtectedApp } from '../../../../libs/test-kit/src/protected-app.js';

/** A hold that is not ended would outlast the test. */
const LONG = { protectClients: { httpHold: '10m' } };
const CLOSE = { headers: { connection: 'close' } };
const get = async (url) => (await fetch(url, CLOSE)).json();
const post = async (url) => (await fetch(url, { ...CLOSE, method: 'POST' })).json();

class Guarded {
  @Fallback({ value: 'fallback' })
  async withFallback(work) {
    return this.nested(work);
  }

  @Retry({ maxAttempts: 3, delay: 1 })
  async retried(work) {
    return work();
  }

  @Timeout(false)
  async nested(work) {
    return work();
  }

  @Timeout(AMPLE_MS)
  async limited(work) {
    return work();
  }

  @CircuitBreaker({ consecutiveFailures: 1, openFor: 50 })
  async withBreaker(work) {
    return work();
  }
}

async function start(options = LONG, metadata = {}) {
  const started = await startProtectedApp(options, { providers: [Guarded], ...metadata });
  const server = await startServer();
  await get(server.url);
  const types = () => started.events.map(({ type }) => type);
  /** Brings the server back once a call is held. */
  const comeBack = () => until(() => started.actions().includes('held')).then(() => server.listen());
  return { ...started, server, types, comeBack, guarded: started.app.get(Guarded) };
}

describe.each(ADAPTERS)('on %s', (adapter) => {
  it('holds a request, in its own async context, and names it in the event', async () => {
    const { server, serve, events, guarded, comeBack } = await start(LONG, { adapter });
    const tenants = new AsyncLocalStorage();
    afterTest(() => tenants.disable());
    await server.stop();
    const work = () => guarded.nested(async () => [await post(server.url), tenants.getStore()]);
    const [answer] = await Promise.all([serve(() => tenants.run('acme', work)), comeBack()]);

    const address = new URL(server.url).host;
    expect([answer.body, server.calls]).toEqual([[{ ok: true }, 'acme'], 2]);
    expect(events.filter(({ type }) => type === 'protection')).toEqual([
      {
        type: 'protection',
        action: 'held',
        server: 'http',
        address,
        code: 'ECONNREFUSED',
        policy: address,
        operation: 'Guarded.nested',
        requestId: answer.headers.get('x-request-id'),
      },
    ]);
  });

  it('holds nothing for a health check, known by its path, its prober or Terminus', async () => {
    const { app, server, serve, actions } = await start(LONG, { adapter, imports: [TerminusModule] });
    await server.stop();
    const work = () => get(server.url);
    const inTerminus = () => app.get(HealthCheckService).check([work]);
    const answers = [
      await serve(work, '/health'),
      await serve(work, '/api/v1/healthz?full=1'),
      await serve(work, '/health/ready'),
      await serve(work, '/ping'),
      await serve(() => createFetch()(server.url), '/livez'),
      await serve(work, '/', { headers: { 'user-agent': 'kube-probe/1.31' } }),
      await serve(inTerminus, '/status'),
    ];
    expect([answers.map(({ status }) => status), actions()]).toEqual([answers.map(() => 503), []]);
  });
});

it.each(['/health/records/7', '/matches/live', '/healthy-food'])(
  'takes %s for no health check',
  async (path) => {
    const { server, serve, comeBack } = await start();
    await server.stop();
    const [answer] = await Promise.all([serve(() => get(server.url), path), comeBack()]);
    expect(answer.status).toBe(200);
  },
);

it.each([
  ['fetch', get],
  ['createFetch', (url) => createFetch()(url, CLOSE)],
])('holds no call of %s under a @Fallback', async (_, send) => {
  const { server, guarded, actions } = await start();
  await server.stop();
  expect([await guarded.withFallback(() => send(server.url)), actions()]).toEqual(['fallback', []]);
});

it("holds a call under a closed breaker, but not that breaker's probe", async () => {
  const { server, guarded, actions, events, comeBack } = await start();
  await server.stop();
  await Promise.all([guarded.withBreaker(() => get(server.url)), comeBack()]);
  await failureOf(guarded.withBreaker(() => Promise.reject(Object.assign(new Error(), { code: 'EPIPE' }))));
  await server.stop();
  await until(() => events.some(({ to }) => to === 'half-open'));

  const error = await failureOf(guarded.withBreaker(() => get(server.url)));
  expect([error.cause.code, actions()]).toEqual(['ECONNREFUSED', ['held']]);
});

it('ends a hold before the timeout of an enclosing call, with the refusal, which a @Retry may repeat', async () => {
  const { server, guarded, events } = await start();
  await server.stop();
  const result = guarded.retried(() => guarded.limited(() => guarded.nested(() => post(server.url))));
  await until(() => events.some(({ type }) => type === 'retry'));
  await server.listen();

  expect([await result, server.calls]).toEqual([{ ok: true }, 2]);
  expect(events.find(({ type }) => type === 'retry').error.cause.code).toBe('ECONNREFUSED');
});

it("ends a hold at the abort of the caller's signal", async () => {
  const { app, server, actions } = await start();
  await server.stop();
  const controller = new AbortController();
  let inner;
  const work = () => (inner = post(server.url));
  const outer = failureOf(
    app.get(ResilienceService).execute({ timeout: '1m' }, work, { signal: controller.signal }),
  );
  await until(() => actions().length > 0);
  controller.abort();
  await outer;
  expect((await failureOf(inner)).cause.code).toBe('ECONNREFUSED');
});

it("ends a hold before the deadline of the request's own caller", async () => {
  const { server, serve, actions } = await start({ ...LONG, propagate: { accept: true } });
  await server.stop();
  const answer = await serve(() => get(server.url), '/work', { headers: { 'x-timeout-ms': '1500' } });
  expect([answer.status, actions()]).toEqual([503, ['held']]);
});

it("does not hold a hedge's extra attempt", async () => {
  const { app, server, actions } = await start();
  await server.stop();
  const failures = [];
  const work = () => get(server.url).catch((error) => Promise.reject((failures.push(error), error)));
  const result = app.get(ResilienceService).execute({ hedge: { after: 20 } }, work, { idempotent: true });
  await until(() => failures.length > 0);
  await server.listen();
  expect([await result, actions()]).toEqual([{ ok: true }, ['held']]);
});

it('fails the held calls when the app closes, holds no more, and puts fetch back', async () => {
  const original = globalThis.fetch;
  let whileClosing;
  class Closing {
    async onModuleDestroy() {
      whileClosing ??= await failureOf(get(server.url));
    }
  }
  const { app, server, actions } = await start(LONG, { providers: [Guarded, Closing] });
  await server.stop();
  const held = failureOf(get(server.url));
  await until(() => actions().length > 0);
  await app.close();

  expect([(await held).cause.code, whileClosing.cause.code]).toEqual(['ECONNREFUSED', 'ECONNREFUSED']);
  expect([actions(), globalThis.fetch]).toEqual([['held'], original]);
});

describe('beside @Retry', () => {
  it('a held or resent call is one attempt that succeeds', async () => {
    const { server, guarded, types, comeBack } = await start();
    await server.stop();
    await Promise.all([guarded.retried(() => post(server.url)), comeBack()]);
    server.next('reset');
    await guarded.retried(() => get(server.url));
    const once = ['protection', 'attempt', 'success'];
    expect(types()).toEqual([...once, ...once]);
  });

  it('a hold or a resend is no unseen wait, so a later failure is still retried', async () => {
    const { server, guarded, types, comeBack } = await start();
    await server.stop();
    server.next('healthy', 'reset', 'healthy', 503);
    const work = async () => {
      await get(server.url);
      await get(server.url);
      const response = await fetch(server.url, CLOSE);
      if (!response.ok) throw Object.assign(new Error('down'), { response, method: 'GET' });
    };
    await Promise.all([guarded.retried(work), comeBack()]);
    expect(types()).toEqual(['protection', 'protection', 'attempt', 'retry', 'attempt', 'success']);
  });

  it('a failure that a resend has mended does not explain a later error whose work may have been done', async () => {
    const { server, guarded, events } = await start();
    server.next('reset');
    await failureOf(guarded.retried(() => get(server.url).then(() => Promise.reject(outage()))));
    expect(events.at(-1)).toMatchObject({ type: 'failure', attempts: 1 });
  });

  it('a held write still keeps the method from running again', async () => {
    const { server, guarded, comeBack } = await start();
    await server.stop();
    server.always(({ method }) => (method === 'GET' ? 'reset' : 'healthy'));
    const work = () => post(server.url).then(() => get(server.url));
    await Promise.all([failureOf(guarded.retried(work)), comeBack()]);
    expect(server.requests.filter(({ method }) => method === 'POST')).toHaveLength(1);
  });

  it('three attempts and two resends make five requests, and not nine', async () => {
    const { server, guarded } = await start();
    server.reset().always('reset');
    await failureOf(guarded.retried(() => get(server.url)));
    expect(server.calls).toBe(5);
  });

  it('three attempts are held once, on the default settings', async () => {
    const { server, guarded, actions, events } = await start({});
    await server.stop();
    await failureOf(guarded.retried(() => get(server.url)));
    expect([actions(), events.at(-1).attempts]).toEqual([['held'], 3]);
  });
});

describe('two apps in one process', () => {
  it('a request of an app without the option is left alone', async () => {
    const { server, actions } = await start();
    const plain = await startProtectedApp({ protectClients: false });
    await server.stop();
    expect([(await plain.serve(() => get(server.url))).status, actions()]).toEqual([503, []]);
  });

  it('each hears of its own requests, and one stays protected when the other has closed', async () => {
    const first = await start();
    const { server, serve, actions, comeBack } = await start();
    await server.stop();
    const answer = serve(() => post(server.url));
    await until(() => actions().length > 0);
    await first.app.close();
    await comeBack();
    expect([(await answer).status, server.calls, first.actions(), actions()]).toEqual([200, 2, [], ['held']]);
  });

  it('what either excepts is left alone, for as long as that app runs', async () => {
    const { server, actions, comeBack } = await start();
    const other = await startProtectedApp({ protectClients: { except: '127.0.0.1' } });
    await server.stop();
    await failureOf(get(server.url));
    expect(actions()).toEqual([]);

    await Promise.all([other.app.close(), server.listen()]);
    await get(server.url);
    await server.stop();
    await Promise.all([get(server.url), comeBack()]);
  });
});
