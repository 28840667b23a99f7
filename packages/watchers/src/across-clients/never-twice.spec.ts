import { once } from 'node:events';
import { request } from 'node:http';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { describe, expect, it } from '@jest/globals';
import { HttpService } from '@nestjs/axios';
import { Controller, Get, Post, Req, ServiceUnavailableException } from '@nestjs/common';
import axios from 'axios';
import got from 'got';
import ky from 'ky';
import { createFetch } from 'nestjs-breakwater/http';
import { firstValueFrom, Observable } from 'rxjs';
import {
  AMPLE_MS,
  failureOf,
  outage,
  refused,
  startServer,
  until,
} from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import {
  classify,
  currentCall,
  detached,
  ResilienceService,
  Retry,
  SystemException,
  Timeout,
  UpstreamException,
} from '../../../module/src/index.js';

const http = axios.create({ proxy: false });
const signal = () => currentCall().signal;

const CLIENTS = {
  async fetch(method, url) {
    const response = await fetch(url, { method, signal: signal() });
    if (!response.ok) throw UpstreamException.fromResponse(response, { method });
    await response.text();
  },
  createFetch: async (method, url) => (await createFetch()(url, { method })).text(),
  axios: (method, url) => http({ method, url, signal: signal() }),
  HttpService: (method, url) =>
    firstValueFrom(new HttpService(http).request({ method, url, signal: signal() })),
  got: (method, url) => got(url, { method, signal: signal(), retry: { limit: 0 } }),
  ky: (method, url) => ky(url, { method, signal: signal(), retry: 0 }).text(),
  async 'node:http'(method, url) {
    const [response] = await once(request(url, { method, signal: signal() }).end(), 'response');
    await text(response);
    if (response.statusCode >= 400) throw Object.assign(new Error('Bad status'), { response, method });
  },
};

const WRAPPERS = {
  'as it is': (error) => error,
  'in a Nest exception': (cause) => new ServiceUnavailableException('Payments are down', { cause }),
  'in a Nest exception with no cause': () => new ServiceUnavailableException(),
  'in a retryable exception': (cause) => new SystemException('DOWN', 'down', { retryable: true, cause }),
  'in a retryable exception with no cause': () => new SystemException('DOWN', 'down', { retryable: true }),
};

class Client {
  @Retry({ delay: 1, budget: false }) @Timeout(AMPLE_MS) async run(work, ...args) {
    return work(...args);
  }
  @Retry({ delay: 1 }) observe(method, url): Observable<unknown> {
    return new HttpService(http).request({ method, url });
  }
}

const startClient = async () => (await startContext({ providers: [Client] })).app.get(Client);

describe.each(Object.entries(CLIENTS))('through %s', (_, send) => {
  it('a committed POST is sent once, whatever becomes of its answer and however the error is wrapped', async () => {
    const client = await startClient();
    const runs = ['hang', 'reset', 'reset-mid-body', 500, 503].flatMap((behaviour) =>
      Object.entries(WRAPPERS).map(async ([name, wrap]) => {
        const server = (await startServer()).always(behaviour);
        await failureOf(
          client.run(() => send('POST', server.url).catch((error) => Promise.reject(wrap(error)))),
        );
        await until(() => server.calls > 0);
        return [`${behaviour} ${name}`, server.calls];
      }),
    );
    expect((await Promise.all(runs)).filter(([, calls]) => calls !== 1)).toEqual([]);
  });

  it('a POST that succeeded is not repeated when a later step fails', async () => {
    const [client, payments, receipts] = [
      await startClient(),
      await startServer(),
      (await startServer()).always(503),
    ];
    await failureOf(client.run(() => send('POST', payments.url).then(() => send('GET', receipts.url))));
    await failureOf(client.run(() => send('POST', payments.url).then(() => Promise.reject(refused()))));
    expect([payments.calls, receipts.calls]).toEqual([2, 1]);
  });

  it('a POST is retried after a refused connection and a 429, and a GET after a 503', async () => {
    const [client, server] = [await startClient(), await startServer()];
    await server.next({ status: 429, headers: { 'retry-after': '0' } }, 'healthy', 503).stop();
    await client.run(async () => {
      if (currentCall().attempt > 1) await detached(() => server.listen());
      return send('POST', server.url);
    });
    await client.run(() => send('GET', server.url));
    expect(server.requests.map(({ method }) => method)).toEqual(['POST', 'POST', 'GET', 'GET']);
  });

  it('live errors get the verdicts of the table', async () => {
    const server = (await startServer()).next(
      404,
      { status: 429, headers: { 'retry-after': '2' } },
      503,
      'reset',
    );
    const verdict = async () => classify(await failureOf(send('GET', server.url)));
    expect(await verdict()).toMatchObject({ kind: 'business', countsAgainstBreaker: false });
    expect(await verdict()).toMatchObject({
      decision: 'RETRY_WITH_DELAY',
      delivery: 'rejected',
      retryAfterMs: 2_000,
    });
    expect(await verdict()).toMatchObject({ decision: 'RETRYABLE', delivery: 'unknown', method: 'GET' });
    expect(await verdict()).toMatchObject({ decision: 'RETRYABLE', delivery: 'unknown' });
  });
});

it("retries HttpService's Observable for a GET, and not for a POST", async () => {
  const [client, server] = [await startClient(), (await startServer()).always(503)];
  for (const method of ['GET', 'POST']) await failureOf(firstValueFrom(client.observe(method, server.url)));
  expect(server.requests.map(({ method }) => method)).toEqual(['GET', 'GET', 'GET', 'POST']);
});

it('does not repeat a POST that was redirected to a dead address', async () => {
  const [client, dead] = [await startClient(), await startServer()];
  await dead.stop();
  const payments = (await startServer()).always({ status: 303, headers: { location: dead.url } });
  for (const name of ['fetch', 'createFetch', 'axios'])
    await failureOf(client.run(() => CLIENTS[name]('POST', payments.url)));
  expect(payments.calls).toBe(3);
});

it('does not retry once a stream among the arguments has been read', async () => {
  const attempts = [];
  const upload = async (stream) => {
    if (attempts.push(currentCall().attempt) === 2) await text(stream);
    throw refused();
  };
  await failureOf((await startClient()).run(upload, Readable.from(['a'])));
  expect(attempts).toEqual([1, 2]);
});

it('holds at most maxConcurrentRetries calls in retry, and one name a quarter of them', async () => {
  const policies = Object.fromEntries(
    ['a', 'b', 'c', 'd', 'e'].map((name) => [name, { retry: { delay: '10s' } }]),
  );
  const { app, resilience } = await startContext({ resilience: { maxConcurrentRetries: 8, policies } });
  const [calls, held] = [[], []];
  for (const name of Object.keys(policies)) {
    for (let count = 0; count < 5; count++)
      calls.push(failureOf(resilience.execute(name, () => Promise.reject(refused()))));
    await new Promise(setImmediate);
    held.push(resilience.snapshot().retrying);
  }
  await app.close();
  await Promise.all(calls);
  expect([held, resilience.snapshot().retrying]).toEqual([[2, 4, 6, 8, 8], 0]);
});

describe.each(ADAPTERS)('on %s', (adapter) => {
  it('three services in a chain make 3 calls, not 27', async () => {
    const dependency = (await startServer()).always(503);
    let { url } = dependency;
    for (const name of ['createFetch', 'axios', 'fetch']) {
      const next = url;
      @Controller()
      class Service {
        @Get() @Retry({ delay: 1 }) async forward() {
          await CLIENTS[name]('GET', next);
        }
      }
      ({ url } = await startApp(adapter, { controllers: [Service] }));
    }
    const { status, headers } = await fetch(url);
    expect([dependency.calls, status, headers.get('x-should-retry')]).toEqual([3, 503, 'false']);
  });

  it.each([
    ['GET', 'hang-up', 1],
    ['POST', undefined, 2],
  ])('when the client of a %s hangs up, the retry is withheld for %s', async (method, reason, attempts) => {
    @Controller()
    class Routes {
      @Get() @Retry({ delay: '10s' }) async read() {
        throw outage();
      }
      @Post() @Retry({ delay: 300, maxAttempts: 2 }) async write(@Req() _request) {
        throw refused();
      }
    }
    const { app, url } = await startApp(adapter, { controllers: [Routes] });
    const [client, events] = [new AbortController(), {}];
    app.get(ResilienceService).events$.subscribe((event) => (events[event.type] = event) && client.abort());
    const body =
      method === 'POST' ? { body: '{"a":1}', headers: { 'content-type': 'application/json' } } : {};
    await failureOf(fetch(url, { method, signal: client.signal, ...body }));
    await until(() => events.failure);
    expect([events['retry-withheld']?.reason, events.failure.attempts]).toEqual([reason, attempts]);
  });

  it("answers with a classifier's status and code, unless the app wrapped the error in its own", async () => {
    class QuotaError extends Error {}
    @Controller()
    class Routes {
      @Get('bare') bare() {
        throw new QuotaError('secret');
      }
      @Get('wrapped') wrapped() {
        throw new SystemException('EXPORT_FAILED', 'x', { cause: new QuotaError() });
      }
    }
    const classifiers = [
      (error) => (error instanceof QuotaError ? { status: 402, code: 'OVER_QUOTA' } : undefined),
    ];
    const { app, get } = await startApp(adapter, { controllers: [Routes], resilience: { classifiers } });
    expect(await get('/bare')).toMatchObject({
      status: 402,
      body: { error: { code: 'OVER_QUOTA', message: 'Payment Required' } },
    });
    expect(await get('/wrapped')).toMatchObject({ status: 500, body: { error: { code: 'EXPORT_FAILED' } } });
    expect(app.get(ResilienceService).classify(new QuotaError())).toMatchObject({
      kind: 'business',
      countsAgainstBreaker: false,
    });
  });
});
