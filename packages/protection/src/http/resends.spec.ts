import { createRequire } from 'node:module';
import { describe, expect, it, jest } from '@jest/globals';
import { HttpService } from '@nestjs/axios';
import type axios from 'axios';
import got from 'got';
import ky from 'ky';
import { createFetch } from 'nestjs-breakwater/http';
import OpenAI from 'openai';
import { firstValueFrom } from 'rxjs';
import { Agent, RetryAgent } from 'undici';
import { afterTest, failureOf, sleep, until } from '../../../../libs/test-kit/src/fixtures.js';
import { startProtectedHttp } from '../../../../libs/test-kit/src/protected-http.js';

// Jest cannot list ES modules, so the CommonJS build is the one that is patched here.
const client = createRequire(import.meta.url)('axios') as typeof axios;

interface Options {
  readonly method?: string;
  readonly headers?: Record<string, string>;
  readonly signal?: AbortSignal;
}

/** Each gives the status, also where its client throws for one. */
const READERS: Record<string, (url: string, options?: Options) => Promise<number>> = {
  fetch: async (url, options) => (await fetch(url, options)).status,
  'fetch with a Request': async (url, options) => (await fetch(new Request(url, options))).status,
  createFetch: (url, options) =>
    createFetch()(url, options).then(
      ({ status }) => status,
      (error) => error.upstreamStatus ?? Promise.reject(error),
    ),
  axios: (url, options) =>
    client(url, options).then(
      ({ status }) => status,
      (error) => error.response?.status ?? Promise.reject(error),
    ),
  "axios's fetch adapter": async (url, options) =>
    (await client(url, { ...options, adapter: 'fetch', validateStatus: null })).status,
};

describe.each(Object.entries(READERS))('a read of %s', (_name, read) => {
  it('is sent again when it loses its connection, twice at most', async () => {
    const { server, actions } = await startProtectedHttp(true);
    server.next('reset', 'healthy', 'reset', 'reset');
    expect([await read(server.url, { method: 'HEAD' }), await read(server.url)]).toEqual([200, 200]);
    expect([server.calls, actions]).toEqual([5, ['resent', 'resent', 'resent']]);

    server.reset().always('reset');
    await failureOf(read(server.url));
    expect(server.calls).toBe(3);
  });

  it('is the only kind of request that is sent again', async () => {
    const { server } = await startProtectedHttp(true);
    server.always('reset');
    for (const method of ['POST', 'PUT', 'PATCH', 'DELETE']) await failureOf(read(server.url, { method }));
    await failureOf(read(server.url, { headers: { 'X-HTTP-Method-Override': 'DELETE' } }));
    await failureOf(read(`${server.url}/?_method=DELETE`));
    expect(server.calls).toBe(6);
  });

  it('is not sent again once a redirect has answered it, as for a link that works once', async () => {
    const { server, actions } = await startProtectedHttp({ resendStatuses: [503] });
    const redirect = { status: 302, headers: { location: '/next' } };
    server.next(redirect, 'reset', redirect, 503);
    await failureOf(read(server.url));
    expect([await read(server.url), server.calls, actions]).toEqual([503, 4, []]);
  });

  it('is sent again after a status only if the app lists it', async () => {
    const { server } = await startProtectedHttp({ resendStatuses: [503] });
    server.next(502, 503, 200, 503, 503, 503, 503);
    const statuses = [await read(server.url), await read(server.url), await read(server.url)];
    expect([...statuses, await read(server.url, { method: 'POST' })]).toEqual([502, 200, 503, 503]);
    expect(server.calls).toBe(7);
  });

  it('is not sent again after a listed status, if the server says not to retry', async () => {
    const { server } = await startProtectedHttp({ resendStatuses: [503] });
    server.next({ status: 503, headers: { 'x-should-retry': 'false' } });
    expect([await read(server.url), server.calls]).toEqual([503, 1]);
  });

  it('is not sent again after its own abort', async () => {
    const { server } = await startProtectedHttp(true);
    const controller = new AbortController();
    const failure = failureOf(read(server.always('hang').url, { signal: controller.signal }));
    await until(() => server.calls === 1);
    controller.abort();
    expect([await failure, server.calls]).toMatchObject([{ name: expect.stringMatching(/Abort|Cancel/) }, 1]);
  });
});

describe('a lost read', () => {
  it('is not sent again after it has run for a second, nor after a status by default', async () => {
    const { server, actions } = await startProtectedHttp(true);
    server.next(503, 503).always('hang');
    expect([await READERS.fetch!(server.url), await READERS.axios!(server.url)]).toEqual([503, 503]);
    const failures = [failureOf(fetch(server.url)), failureOf(client.get(server.url))];
    await until(() => server.calls === 4);
    await sleep(1_100);
    await server.stop();
    await Promise.all(failures);
    expect(actions).toEqual([]);
  });

  it('heals a kept-alive connection that a restart has cut', async () => {
    const { server, acrossRestart } = await startProtectedHttp();
    server.always(200);
    const readBoth = () =>
      Promise.all([fetch(server.url).then((each) => each.text()), client.get(server.url)]);
    await readBoth();
    await acrossRestart(server, readBoth);
    expect(server.calls).toBe(4);
  });

  it('stays within a budget', async () => {
    const { server } = await startProtectedHttp(true);
    server.always('reset');
    await Promise.all(Array.from({ length: 50 }, () => failureOf(fetch(server.url))));
    expect(server.calls).toBeLessThanOrEqual(50 + 10 + 5);
  });

  it.each<[string, (url: string) => Promise<unknown>]>([
    ['the openai SDK', (url) => new OpenAI({ apiKey: 'test', baseURL: url }).models.list()],
    ['ky', (url) => ky(url, { retry: { delay: () => 1 } })],
    ['got', (url) => got(url, { retry: { backoffLimit: 1, noise: 0 } })],
  ])('is left to the retries of %s', async (_name, read) => {
    const { server } = await startProtectedHttp(true);
    await failureOf(read(server.always('reset').url));
    expect(server.calls).toBe(3);
  });

  it("is left to the retries of undici's RetryAgent", async () => {
    const { server } = await startProtectedHttp(true);
    const dispatcher = new RetryAgent(new Agent(), { maxRetries: 2, minTimeout: 1 });
    await failureOf(fetch(server.always('reset').url, { dispatcher } as object));
    expect(server.calls).toBe(3);
  });

  it('gives the response with a listed status, if no later try gets one', async () => {
    const { server } = await startProtectedHttp({ resendStatuses: [503] });
    const busy = { status: 503, body: 'busy' };
    server.next(busy, 'reset', 'reset', busy, 'reset', 'reset');
    expect(await (await fetch(server.url)).json()).toBe('busy');
    await expect(client.get(server.url)).rejects.toMatchObject({ response: { status: 503, data: 'busy' } });
    expect(server.calls).toBe(6);
  });

  it('is sent as it was, though the app has reused its objects for another tenant', async () => {
    const { server } = await startProtectedHttp(true);
    const [url, headers] = [new URL('/a', server.url), { tenant: 'a' }];
    server.next('reset');
    const reading = fetch(url, { headers });
    [url.pathname, headers.tenant] = ['/b', 'b'];
    await reading;
    expect(server.requests.map((each) => `${each.url} ${String(each.headers.tenant)}`)).toEqual([
      '/a a',
      '/a a',
    ]);

    const params = new URLSearchParams({ tenant: 'a' });
    server.reset().always(() => (params.set('tenant', 'b'), 'reset'));
    await failureOf(client.get(server.url, { params }));
    expect(server.requests.map((each) => each.url)).toEqual(Array(3).fill('/?tenant=a'));
  });
});

describe('axios', () => {
  it("runs the app's interceptors and transforms once, and keeps its config", async () => {
    const ran: string[] = [];
    const note = (name: string) => (value) => (ran.push(name), value);
    const instance = client.create({ timeout: 60_000, transformResponse: note('transform') });
    instance.interceptors.request.use(note('request'));
    instance.interceptors.response.use(note('response'), note('error'));
    const { server } = await startProtectedHttp(true);
    server.next('reset', 'reset-mid-body');

    const { data, config } = await instance.get('/stock', { baseURL: server.url });
    expect([data, ran, server.calls]).toEqual(['{"ok":true}', ['request', 'transform', 'response'], 3]);
    expect([config.adapter, config.timeout]).toEqual([client.defaults.adapter, 60_000]);
  });

  it("runs the app's serializer once, and sends the same query", async () => {
    const { server } = await startProtectedHttp(true);
    let nonce = 0;
    const options = { params: { id: 1 }, paramsSerializer: () => `nonce=${++nonce}` };
    const { config } = await client.get(`${server.next('reset').url}/?a=1`, options);
    expect(server.requests.map(({ url }) => url)).toEqual(['/?a=1&nonce=1', '/?a=1&nonce=1']);
    expect([nonce, config.params]).toEqual([1, { id: 1 }]);
  });

  it("does not resend the tries of the app's own interceptor", async () => {
    const { server } = await startProtectedHttp(true);
    const instance = client.create();
    let retries = 0;
    instance.interceptors.response.use(null, (error) =>
      ++retries > 2 ? Promise.reject(error) : instance({ ...error.config }),
    );
    await failureOf(instance.get(server.always('reset').url));
    expect(server.calls).toBe(3 + 2);
  });

  it('does not wait for a Retry-After that outlasts its timeout', async () => {
    const { server, actions } = await startProtectedHttp({ httpHold: '60s', resendStatuses: [503] });
    server.next({ status: 503, headers: { 'retry-after': '30' } });
    await expect(client.get(server.url, { timeout: 20_000 })).rejects.toThrow(/503/);
    expect(actions).toEqual([]);
  });

  it("resends for Nest's HttpService, unless the subscriber has left", async () => {
    const { server, resilience } = await startProtectedHttp(true);
    const service = new HttpService(client.create() as never);
    expect((await firstValueFrom(service.get(server.next('reset').url))).status).toBe(200);

    const subscription = service.get(server.next('reset').url).subscribe();
    resilience.events$.subscribe(() => subscription.unsubscribe());
    await until(() => subscription.closed);
    await sleep(300); // Longer than the wait before a resend.
    expect(server.calls).toBe(3);
  });

  it('gives all tries one timeout', async () => {
    const { server } = await startProtectedHttp({ resendStatuses: [503] });
    server.next({ status: 503, delayMs: 500 }, { delayMs: 600 });
    await expect(client.get(server.url, { timeout: 1_000 })).rejects.toThrow(/timeout of 1000ms|503/);
  });

  it('does not send again what an interceptor made a POST, a GET with a body, or what axios-retry will', async () => {
    const { server } = await startProtectedHttp(true);
    const { url } = server.always('reset');
    const posting = client.create();
    posting.interceptors.request.use((config) => ({ ...config, method: 'post' }));
    await failureOf(posting.get(url));
    await failureOf(client.get(url, { data: 'body' }));
    await failureOf(client.get(url, { 'axios-retry': { retries: 3 } } as object));
    expect(server.calls).toBe(3);
  });
});

it("leaves a test's own mock of fetch as it is", async () => {
  const spy = jest.spyOn(globalThis, 'fetch');
  afterTest(() => spy.mockRestore());
  await startProtectedHttp(true);
  expect(globalThis.fetch).toBe(spy);
});
