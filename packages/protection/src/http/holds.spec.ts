import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { connect, type LookupFunction, Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import axios from 'axios';
import got from 'got';
import ky from 'ky';
import { Fallback, Retry, Timeout } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import OpenAI from 'openai';
import * as undici from 'undici';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { afterTest, failureOf, sleep, startServer, until } from '../../../../libs/test-kit/src/fixtures.js';
import { startHttpProxy, startProtectedHttp } from '../../../../libs/test-kit/src/protected-http.js';
import { describeWith } from '../../../../libs/test-kit/src/programs.js';
import { startTlsFront } from '../../../../libs/test-kit/src/tls-front.js';

const POST = { method: 'POST', body: 'charge' } as const;
const stream = (): Readable => Readable.from([Buffer.from('cha'), Buffer.from('rge')]);
const codeOf = (error): unknown => error.cause?.code ?? error.code;

function nodePost(url: string, options: https.RequestOptions = {}): Promise<string> {
  return new Promise((resolve, reject) => {
    const client = url.startsWith('https') ? https : http;
    const request = client.request(url, { method: 'POST', ...options }, (response) =>
      resolve(text(response)),
    );
    request.on('timeout', () => request.destroy(new Error('own timeout')));
    stream().pipe(request.on('error', reject));
  });
}

type Post = (url: string, signal?: AbortSignal) => Promise<unknown>;

const CLIENTS: Record<string, Post> = {
  fetch: (url, signal) => fetch(url, { ...POST, signal }).then((response) => response.text()),
  'fetch with a stream': (url, signal) =>
    fetch(url, { ...POST, body: stream(), duplex: 'half', signal }).then((response) => response.text()),
  createFetch: (url, signal) =>
    createFetch({ connect: '60s' })(url, { ...POST, signal }).then((response) => response.text()),
  undici: (url, signal) => undici.request(url, { ...POST, signal }).then(({ body }) => body.text()),
  'undici with a stream': (url, signal) =>
    undici
      .request(url, { ...POST, body: stream(), signal, dispatcher: new undici.Agent() })
      .then(({ body }) => body.text()),
  'node:http with a stream': (url, signal) => nodePost(url, { signal }),
  axios: (url, signal) => axios.post(url, 'charge', { signal }),
  'axios with a stream': (url, signal) => axios.post(url, stream(), { signal }),
  got: (url, signal) => got.post(url, { body: 'charge', signal }),
  ky: (url, signal) => ky.post(url, { body: 'charge', signal, timeout: false }).text(),
};

/** `localhost` with both address families, whatever this machine's hosts file says. */
function twoFamilies(): LookupFunction & { calls: number } {
  const lookup = (_host, _options, callback): void => {
    lookup.calls += 1;
    process.nextTick(callback, null, [
      { address: '::1', family: 6 },
      { address: '127.0.0.1', family: 4 },
    ]);
  };
  lookup.calls = 0;
  return lookup;
}

describe.each(Object.entries(CLIENTS))('a POST of %s', (name, post) => {
  it('arrives once and whole after a restart, and never after its signal has aborted', async () => {
    const { server, actions, acrossRestart } = await startProtectedHttp();
    await post(server.url);
    await acrossRestart(server, () => post(`${server.url}/held`));

    await server.stop();
    const controller = new AbortController();
    const aborted = failureOf(post(`${server.url}/aborted`, controller.signal));
    await until(() => actions.length === 2);
    controller.abort();
    // undici's own `request` passes on whatever ended its connection.
    expect(String(await aborted)).toMatch(name.startsWith('undici') ? /ECONNREFUSED/ : /abort|cancel/i);
    await server.listen();
    await post(`${server.url}/last`);
    await sleep(300); // Longer than the wait between two dials.

    expect(server.requests.map(({ url, body }) => `${url} ${body}`)).toEqual([
      '/ charge',
      '/held charge',
      '/last charge',
    ]);
  });

  it('is not sent again when its connection is lost', async () => {
    const { server, actions } = await startProtectedHttp();
    await post(server.url);
    server.next('reset');
    await failureOf(post(server.url));
    expect([server.calls, actions]).toEqual([2, []]);
  });
});

describe('a refused connection', () => {
  it('is held for a second by default, and after that its real error comes at once', async () => {
    const { server, actions } = await startProtectedHttp(true);
    await CLIENTS.fetch!(server.url);
    await server.stop();
    const start = performance.now();
    const errors = await Promise.all([CLIENTS.fetch!, nodePost].map((post) => failureOf(post(server.url))));
    expect(performance.now() - start).toBeGreaterThan(700);
    expect(errors.map(codeOf)).toEqual(['ECONNREFUSED', 'ECONNREFUSED']);

    // An app with its own failover goes on calling the primary.
    await sleep(300);
    const heldSoFar = actions.length;
    for (const send of [() => fetch(server.url), () => axios.get(server.url)])
      expect(codeOf(await failureOf(send()))).toBe('ECONNREFUSED');
    expect(actions.slice(heldSoFar)).toEqual([]);
  });

  it('is not held at an address that never answered, one under `except`, or for another protocol', async () => {
    const excepted = await startServer(() => ({ headers: { connection: 'close' } }));
    const { server, actions } = await startProtectedHttp({
      httpHold: '60s',
      except: [new URL(excepted.url).host],
    });
    for (const each of [server, excepted]) await nodePost(each.url).then(() => each.stop());

    const errors = [
      await failureOf(nodePost(`http://127.0.0.1:${await freePort()}`)),
      await failureOf(fetch(excepted.url)),
      await failureOf(
        once(connect({ host: '127.0.0.1', port: Number(new URL(server.url).port) }), 'connect'),
      ),
    ];
    expect([errors.map(codeOf), actions]).toEqual([Array(3).fill('ECONNREFUSED'), []]);
  });

  it.each(['fetch', 'createFetch', 'axios', 'got'])('after a 303 repeats no POST of %s', async (name) => {
    const { server: receipts, acrossRestart } = await startProtectedHttp();
    const charges = await startServer(() => ({ status: 303, headers: { location: receipts.url } }));
    await nodePost(receipts.url);
    await acrossRestart(receipts.reset(), () => CLIENTS[name]!(charges.url));
    // And when the new address loses the GET, the POST is still not the thing to repeat.
    receipts.always('reset');
    await failureOf(CLIENTS[name]!(charges.url));
    expect([charges.calls, receipts.requests[0]!.method]).toEqual([2, 'GET']);
  });

  it.each<[string, (url: string) => Promise<unknown>, RegExp]>([
    ['node:http', (url) => nodePost(url, { timeout: 400 }), /own timeout/],
    ['axios', (url) => axios.post(url, 'charge', { timeout: 400 }), /timeout of 400ms/],
    ['got', (url) => got.post(url, { timeout: { connect: 400 } }), /'connect' for 400ms/],
    [
      'undici',
      (url) => new undici.Client(url, { connectTimeout: 400 }).request({ ...POST, path: '/' }),
      /Connect Timeout/,
    ],
    ['createFetch', (url) => createFetch({ connect: 400 })(url, POST), /did not connect within 400/],
  ])("is held no longer than %s's own timeout", async (_name, post, message) => {
    const { server } = await startProtectedHttp();
    await nodePost(server.url);
    await server.stop();
    await expect(post(server.url)).rejects.toThrow(message);
  });

  it('keeps an agent within its limit of sockets, and its connection alive afterwards', async () => {
    const { server, acrossRestart } = await startProtectedHttp();
    const agent = new http.Agent({ keepAlive: true, maxSockets: 2 });
    afterTest(() => agent.destroy());
    const sockets = new Set<unknown>();
    agent.on('free', (socket) => sockets.add(socket));
    await nodePost(server.url);
    server.always(200);
    const tenPosts = () => Promise.all(Array.from({ length: 10 }, () => nodePost(server.url, { agent })));
    await acrossRestart(server, tenPosts);
    await tenPosts();
    expect([server.calls, sockets.size]).toEqual([21, 2]);
  });

  it('ends when the client destroys its socket, even with the refusal of another connection', async () => {
    const { server, actions } = await startProtectedHttp();
    const refusal = await failureOf(nodePost(`http://127.0.0.1:${await freePort()}`));
    await nodePost(server.url);
    await server.stop();
    const request = http.request(server.url, { method: 'POST' }).end();
    await until(() => actions.length > 0);
    const { socket } = request.destroy(refusal as Error);
    await Promise.all([once(request, 'error'), new Promise((resolve) => socket!.once('close', resolve))]);
    expect(socket!.destroyed).toBe(true);
  });

  it('is held on a Unix socket', async () => {
    const { acrossRestart } = await startProtectedHttp();
    const socketPath = join(tmpdir(), `held-${process.pid}.sock`);
    const server = http.createServer((request, response) => request.pipe(response));
    const restartable = {
      listen: () => once(server.listen(socketPath), 'listening'),
      stop: () => once(server.close(), 'close'),
    };
    await restartable.listen();
    afterTest(restartable.stop);
    const post = () => nodePost('http://localhost', { socketPath, agent: false });
    await post();
    expect(await acrossRestart(restartable, post)).toBe('charge');
  });

  it('sends a request of the openai SDK once', async () => {
    const { server, acrossRestart } = await startProtectedHttp();
    const openai = new OpenAI({ apiKey: 'test', baseURL: server.url });
    const ask = () => openai.chat.completions.create({ model: 'any', messages: [] });
    await ask();
    await acrossRestart(server, ask);
    expect(server.requests.map(({ headers }) => headers['x-stainless-retry-count'])).toEqual(['0', '0']);
  });

  it('gets its real error when the app closes, which undoes the patches', async () => {
    const patched = () => [
      fetch,
      Socket.prototype.connect,
      Reflect.get(http.Agent.prototype, 'createSocket'),
    ];
    const before = patched();
    const { app, server, actions } = await startProtectedHttp();
    await nodePost(server.url);
    await server.stop();
    const failures = [CLIENTS.fetch!, nodePost].map((post) => failureOf(post(server.url)));
    await until(() => actions.length === 2);
    await app.close();
    expect((await Promise.all(failures)).map(codeOf)).toEqual(['ECONNREFUSED', 'ECONNREFUSED']);
    expect(patched()).toEqual(before);
  });
});

describe('behind a proxy', () => {
  it.each<[string, (url: string, proxy: { url: string; port: number }) => Promise<unknown>]>([
    [
      'axios',
      (url, { port }) => axios.post(url, stream(), { proxy: { protocol: 'http', host: '127.0.0.1', port } }),
    ],
    [
      "undici's tunnel",
      (url, proxy) =>
        undici
          .request(url, { ...POST, dispatcher: new undici.ProxyAgent(proxy.url) })
          .then(({ body }) => body.text()),
    ],
  ])('%s waits for the proxy, but not for a server that only the proxy dials', async (_name, post) => {
    const { server, actions, acrossRestart } = await startProtectedHttp();
    const proxy = await startHttpProxy();
    await post(server.url, proxy);
    await acrossRestart(proxy, () => post(server.url, proxy));
    await server.stop();
    await expect(post(server.url, proxy)).rejects.toThrow(/502/);
    expect([server.requests.map(({ body }) => body), actions]).toEqual([['charge', 'charge'], ['held']]);
  });
});

describeWith('openssl', 'install OpenSSL')('over TLS', () => {
  type Options = { ca?: Buffer; lookup: LookupFunction; autoSelectFamily: true };
  const SECURE: Record<string, (url: string, options: Options) => Promise<unknown>> = {
    'node:https': (url, options) => nodePost(url, { agent: new https.Agent(options) }),
    'axios with keep-alive': (url, options) =>
      axios.post(url, stream(), { httpsAgent: new https.Agent({ ...options, keepAlive: true }) }),
    undici: (url, options) =>
      undici
        .request(url, { ...POST, body: stream(), dispatcher: new undici.Agent({ connect: options }) })
        .then(({ body }) => body.text()),
  };

  it.each(Object.entries(SECURE))(
    '%s keeps its server name through many dials of two families',
    async (_name, post) => {
      const { server, acrossRestart } = await startProtectedHttp();
      const front = await startTlsFront(server.url);
      const lookup = twoFamilies();
      const send = () => post(front.url, { ca: front.ca, lookup, autoSelectFamily: true });
      await send();
      await acrossRestart(front, send, () => until(() => lookup.calls > 4));
      expect(front.serverNames).toEqual(['localhost', 'localhost']);
      expect(server.requests.map(({ body }) => body)).toEqual(['charge', 'charge']);
    },
  );

  it('a certificate is still checked after a hold', async () => {
    const { server, acrossRestart } = await startProtectedHttp();
    const front = await startTlsFront(server.url);
    await nodePost(front.url, { ca: front.ca });
    const untrusted = await acrossRestart(front, () => failureOf(fetch(front.url, POST)));
    const misnamed = await acrossRestart(front, () =>
      failureOf(nodePost(front.url, { ca: front.ca, servername: 'other.test' })),
    );
    expect([codeOf(untrusted), codeOf(misnamed), server.calls]).toEqual([
      'DEPTH_ZERO_SELF_SIGNED_CERT',
      'ERR_TLS_CERT_ALTNAME_INVALID',
      1,
    ]);
  });
});

describe.each(['fetch', 'createFetch', 'axios'])('%s in a guarded method', (name) => {
  const post = CLIENTS[name]!;

  @Injectable()
  class Payments {
    runs = 0;

    @Fallback({ value: 'later' })
    async withFallback(url: string): Promise<unknown> {
      return post(url);
    }

    @Timeout(300)
    async withTimeout(url: string): Promise<unknown> {
      return post(url);
    }

    @Retry()
    async withRetry(url: string): Promise<unknown> {
      this.runs += 1;
      return post(url);
    }
  }

  it('is not held under a fallback, is freed by a timeout, and runs the method once', async () => {
    const { app, server, actions, acrossRestart } = await startProtectedHttp(undefined, [Payments]);
    const payments = app.get(Payments);
    await post(server.url);
    await server.stop();
    expect([await payments.withFallback(server.url), actions]).toEqual(['later', []]);
    const late = await payments
      .withTimeout(`${server.url}/late`)
      .catch((error) => error.code ?? error.cause.code);
    // The hold ends halfway to the timeout, which comes first only on a machine that stalls.
    expect(['ECONNREFUSED', 'TIMEOUT']).toContain(late);
    await acrossRestart(server, () => payments.withRetry(`${server.url}/retried`));
    await sleep(300); // Longer than the wait between two dials.
    expect([server.requests.map(({ url }) => url), payments.runs]).toEqual([['/', '/retried'], 1]);
  });
});

it.each<[string, (url: string, timeout: number) => Promise<unknown>]>([
  ['fetch', (url, timeout) => fetch(url, { ...POST, signal: AbortSignal.timeout(timeout) })],
  ['axios', (url, timeout) => axios.post(url, 'charge', { timeout })],
  ['got', (url, timeout) => got.post(url, { body: 'charge', timeout: { request: timeout } })],
])(
  'a POST of %s that times out while it is held is retried, as its refusal would be',
  async (_name, post) => {
    @Injectable()
    class Payments {
      runs = 0;

      @Retry()
      async charge(url: string): Promise<void> {
        await post(url, ++this.runs === 1 ? 500 : 60_000);
      }
    }
    const { app, server, acrossRestart } = await startProtectedHttp(undefined, [Payments]);
    const payments = app.get(Payments);
    await nodePost(server.url);
    await acrossRestart(
      server.reset(),
      () => payments.charge(server.url),
      () => until(() => payments.runs === 2),
    );
    expect([server.calls, payments.runs]).toEqual([1, 2]);
  },
);
