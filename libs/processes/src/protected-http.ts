// An app with `protectClients` beside a tool that patches the same clients for the whole process.
import 'reflect-metadata';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { createRequire } from 'node:module';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule, ResilienceService } from 'nestjs-breakwater';

// This repository's manifest lists axios only for development, so its ESM build would be left alone.
process.chdir(new URL('.', import.meta.url).pathname);

const tool = process.argv[2];
const require = createRequire(import.meta.url);
const warnings: string[] = [];
process.on('warning', ({ name }) => name === 'MaxListenersExceededWarning' && warnings.push(name));

const countSpans = tool === 'opentelemetry' ? await startTracing() : undefined;
// Only now, so that the instrumentation sees them load.
const http = require('node:http') as typeof import('node:http');
const { default: axios } = await import('axios');
require('axios'); // A dependency's CommonJS copy must not hide the app's own.
const startApp = () =>
  NestFactory.createApplicationContext(
    ResilienceModule.forRoot({ protectClients: { httpHold: '60s', resendStatuses: [503] } }),
    { logger: false },
  );
const CLIENTS = [
  async (url: string, method = 'GET') => (await fetch(url, { method })).status,
  async (url: string, method = 'GET') => (await axios(url, { method, validateStatus: null })).status,
];

async function startTracing(): Promise<() => number> {
  const { BasicTracerProvider } = await import('@opentelemetry/sdk-trace-base');
  const { HttpInstrumentation } = await import('@opentelemetry/instrumentation-http');
  const { UndiciInstrumentation } = await import('@opentelemetry/instrumentation-undici');
  let spans = 0;
  const done = (): Promise<void> => Promise.resolve();
  const provider = new BasicTracerProvider({
    spanProcessors: [{ onStart() {}, onEnd: () => void (spans += 1), forceFlush: done, shutdown: done }],
  });
  new HttpInstrumentation({ disableIncomingRequestInstrumentation: true }).setTracerProvider(provider);
  new UndiciInstrumentation().setTracerProvider(provider);
  return () => spans;
}

/** Mocks `/busy`, `/reset` and `/ok`, and returns what removes the mocks. */
async function startMocks(origin: string, onCall: () => void): Promise<() => void> {
  const statusOf = (path: string): number => (path === '/busy' ? 503 : 200);
  if (tool === 'nock') {
    const { default: nock } = await import('nock');
    if (!nock.isActive()) nock.activate();
    const scope = nock(origin).persist().on('request', onCall);
    scope.get('/reset').replyWithError(Object.assign(new Error('read ECONNRESET'), { code: 'ECONNRESET' }));
    for (const path of ['/busy', '/ok']) scope.get(path).reply(statusOf(path));
    return () => (nock.cleanAll(), nock.restore());
  }
  const [msw, { setupServer }] = [await import('msw'), await import('msw/node')];
  const mocks = setupServer(
    msw.http.get(`${origin}/*`, ({ request }) => {
      onCall();
      const { pathname } = new URL(request.url);
      return pathname === '/reset' ? Response.error() : new Response(null, { status: statusOf(pathname) });
    }),
  );
  mocks.listen({ onUnhandledRequest: 'error' });
  return () => mocks.close();
}

async function callMocks(origin: string, order: 'before' | 'after'): Promise<object> {
  let calls = 0;
  const earlier = order === 'after' ? await startApp() : undefined;
  const stopMocks = await startMocks(origin, () => (calls += 1));
  const app = earlier ?? (await startApp());
  const outcomes = [];
  for (const path of ['/busy', '/reset', '/ok'])
    for (const send of CLIENTS) outcomes.push(await send(origin + path).catch(() => 'failed'));
  stopMocks();
  await app.close();
  return { outcomes, calls };
}

const arrived = { posts: 0, gets: 0 };
const server = http.createServer(({ method, socket }, response) => {
  if (method === 'POST') arrived.posts += 1;
  if (method === 'GET' && ++arrived.gets % 2 === 1) socket.resetAndDestroy();
  else response.writeHead(200, { connection: 'close' }).end();
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const { port } = server.address() as AddressInfo;
const url = `http://127.0.0.1:${port}`;

const mocked = countSpans
  ? {}
  : { before: await callMocks(url, 'before'), after: await callMocks(url, 'after') };

const app = await startApp();
const statuses: number[] = [];
for (const send of CLIENTS) statuses.push(await send(url));
app.get(ResilienceService).events$.subscribe((event) => {
  if (event.type === 'protection' && !server.listening) server.listen(port, '127.0.0.1');
});
// While the server is stopped, only the hold keeps this process alive.
for (const send of CLIENTS) {
  await once(server.close(), 'close');
  statuses.push(await send(url, 'POST'));
}
await once(server.close(), 'close');
await app.close();
process.send?.({ ...mocked, statuses, ...arrived, spans: countSpans?.(), warnings }, () =>
  process.disconnect(),
);
