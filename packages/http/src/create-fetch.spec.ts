import { getEventListeners, once } from 'node:events';
import { createServer } from 'node:net';
import { describe, expect, it } from '@jest/globals';
import { classify, createPolicy, TimeoutException, UpstreamException } from 'nestjs-breakwater/core';
import {
  afterTest,
  AMPLE_MS,
  failureOf,
  quiet,
  sleep,
  startServer,
  until,
} from '../../../libs/test-kit/src/fixtures.js';
import { runInScope } from '../../core/src/context/scope.js';
import { createFetch } from './index.js';

const retrying = (options = {}) => createPolicy({ retry: { delay: 1 }, logger: quiet, ...options });

/** Accepts TCP connections and says nothing, so a TLS handshake never ends. */
async function startMuteServer() {
  const sockets = [];
  const server = createServer((socket) => sockets.push(socket.on('error', () => undefined)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close() && sockets.forEach((socket) => socket.destroy()));
  return { sockets, url: `https://127.0.0.1:${server.address().port}` };
}

describe('timeouts', () => {
  it('a connect timeout sent nothing, so even a POST is retried', async () => {
    const { url, sockets } = await startMuteServer();
    const error = await failureOf(
      retrying().execute(() => createFetch({ connect: 100 })(url, { method: 'POST' })),
    );
    expect(error).toBeInstanceOf(TimeoutException);
    expect(error.message).toMatch(/did not connect within 100 ms/);
    await until(() => sockets.length >= 3);
    expect([classify(error).delivery, sockets.length]).toEqual(['not-sent', 3]);
  });

  it.each(['hang', 'hang-mid-body'])(
    'a read timeout on a %s may have been done, so only a GET is retried',
    async (behaviour) => {
      const server = (await startServer()).always(behaviour);
      const send = createFetch({ baseUrl: server.url, read: 100 });
      for (const method of ['POST', 'GET']) {
        const error = await failureOf(retrying().execute(async () => (await send('/', { method })).text()));
        expect(classify(error)).toMatchObject({ decision: 'RETRYABLE', delivery: 'unknown', method });
      }
      await until(() => server.calls >= 4);
      expect(server.requests.map(({ method }) => method)).toEqual(['POST', 'GET', 'GET', 'GET']);
    },
  );

  it('the connect limit ends with the connection, and read: false has none', async () => {
    const server = (await startServer()).always({ delayMs: AMPLE_MS + 200 });
    expect(await (await createFetch({ connect: AMPLE_MS, read: false })(server.url)).json()).toEqual({
      ok: true,
    });
  });

  it('a body that has arrived can be read after the read limit', async () => {
    const response = await createFetch({ read: AMPLE_MS })((await startServer()).url);
    await sleep(AMPLE_MS + 100);
    expect(await response.json()).toEqual({ ok: true });
  });
});

describe('errors', () => {
  it('throws an error answer with its status, method, Retry-After and body', async () => {
    const server = (await startServer()).always({
      status: 429,
      headers: { 'retry-after': '7' },
      body: { reason: 'slow down' },
    });
    const error = await failureOf(createFetch()(`${server.url}/?key=secret`, { method: 'put' }));
    expect(error).toBeInstanceOf(UpstreamException);
    expect(error).toMatchObject({
      upstreamStatus: 429,
      method: 'PUT',
      retryAfterMs: 7_000,
      message: `${server.url} answered 429`,
    });
    expect(error.body).toEqual({ reason: 'slow down' });
  });

  it('keeps 16 KB of a long error body', async () => {
    const server = (await startServer()).always({ status: 500, body: 'x'.repeat(1_000_000) });
    expect((await failureOf(createFetch()(server.url))).body).toHaveLength(16_384);
  });

  it.each(['reset', 'reset-mid-body'])('puts the method on a %s', async (behaviour) => {
    const server = (await startServer()).always(behaviour);
    const error = await failureOf(createFetch()(server.url).then((response) => response.text()));
    expect(classify(error)).toMatchObject({ decision: 'RETRYABLE', method: 'GET' });
  });

  it.each([
    [{ baseUrl: 'localhost:3000' }, 'createFetch: baseUrl is "localhost:3000"; use an http or https URL'],
    [{ baseUrl: 'https://user:secret@host' }, 'baseUrl is "https://…@host"'],
    [{ headers: { authorization: 'secret', other: undefined } }, 'headers is { authorization, other };'],
    [{ timeout: 5 }, 'timeout is not an option'],
  ])('refuses the options %j', (options, message) => {
    expect(() => createFetch(options)).toThrow(message);
  });
});

describe('signals', () => {
  it("follows the current call's", async () => {
    const server = (await startServer()).always('hang');
    let request;
    const timeout = await failureOf(
      createPolicy({ timeout: 100 }).execute(() => (request = createFetch()(server.url))),
    );
    expect(await failureOf(request)).toBe(timeout);
  });

  it("follows the caller's own, and leaves no listener on it", async () => {
    const server = (await startServer()).next('healthy', 500, 'reset', 'hang');
    const controller = new AbortController();
    const send = () =>
      createFetch()(server.url, { signal: controller.signal }).then((response) => response.text());
    for (let count = 0; count < 3; count++) await send().catch(() => undefined);
    expect(getEventListeners(controller.signal, 'abort')).toEqual([]);

    const hanging = failureOf(send());
    await until(() => server.calls === 4);
    controller.abort('stop');
    expect([await hanging, await failureOf(send())]).toEqual(['stop', 'stop']);
  });
});

describe('requests', () => {
  it.each([
    ['/api', '/stock?a=1', '/api/stock?a=1'],
    ['/api/', 'stock', '/api/stock'],
    ['/api', '', '/api'],
    ['', '//other.invalid/x', '//other.invalid/x'],
  ])('joins the base path %j and %j', async (base, path, expected) => {
    const server = await startServer();
    await createFetch({ baseUrl: server.url + base })(path);
    expect(server.requests[0].url).toBe(expected);
  });

  it('sends a Request and a FormData whole', async () => {
    const [server, form] = [await startServer(), new FormData()];
    form.set('name', 'kettle');
    await createFetch()(new Request(server.url, { method: 'POST', body: form, headers: { 'x-own': '1' } }));
    await createFetch()(server.url, { method: 'POST', body: form });
    expect(server.requests[0].headers['x-own']).toBe('1');
    for (const { body, headers } of server.requests)
      expect(body).toContain(headers['content-type'].split('boundary=')[1]);
  });

  it('adds headers only when asked, and its own only for the base origin', async () => {
    const [home, away] = [await startServer(), await startServer()];
    const send = createFetch({
      baseUrl: home.url,
      forwardRequestId: true,
      headers: { authorization: 'secret' },
    });
    await runInScope({ request: { id: 'r-1' } }, () =>
      Promise.all([send('/').then(() => createFetch()(home.url)), send(away.url)]),
    );
    const seen = [...home.requests, ...away.requests].map(({ headers }) => [
      headers['x-request-id'],
      headers.authorization,
      headers['idempotency-key'],
    ]);
    expect(seen).toEqual([
      ['r-1', 'secret', undefined],
      [undefined, undefined, undefined],
      ['r-1', undefined, undefined],
    ]);
  });

  it('gives each request of a call its own key, the same on every attempt and in any order', async () => {
    const server = (await startServer()).next('healthy', 'healthy', 503);
    const send = createFetch({ baseUrl: server.url, idempotencyKey: true });
    const work = async ({ attempt }) => {
      for (const body of attempt === 1 ? ['a', 'b'] : ['b', 'a'])
        await send('/charges', { method: 'POST', body });
      await send('/receipts', { method: 'POST', body: 'both' });
    };
    await retrying({ idempotent: true }).execute(work);
    await retrying({ idempotent: true }).execute(work);
    const keys = server.requests.map(({ headers }) => headers['idempotency-key']);
    expect(keys.slice(3, 6)).toEqual([keys[1], keys[0], keys[2]]);
    expect(new Set(keys).size).toBe(6);
  });
});
