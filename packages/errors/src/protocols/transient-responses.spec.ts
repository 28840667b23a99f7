// Failures that pass, though the status or the headers do not say so.
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { connect, constants, createServer } from 'node:http2';
import { createOpenAI } from '@ai-sdk/openai';
import { GoogleGenAI } from '@google/genai';
import { describe, expect, it } from '@jest/globals';
import { generateText } from 'ai';
import axios from 'axios';
import got from 'got';
import { OpenAI } from 'openai';
import { H2CClient } from 'undici';
import { afterTest, failureOf, quiet, startServer } from '../../../../libs/test-kit/src/fixtures.js';
import { classify, createPolicy } from 'nestjs-breakwater/core';
import { createFetch } from '../../../http/src/index.js';

const openaiAt = (baseURL) => new OpenAI({ baseURL, apiKey: 'none', maxRetries: 0 });
const CHAT = { model: 'any', messages: [] };

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

describe('a wait in the body', () => {
  const RETRY_INFO = {
    error: {
      code: 429,
      message: 'Please retry in 5.2s.',
      details: [
        { violations: [] },
        { '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay: '6s' },
      ],
    },
  };
  const verdictOn = async (send, reply) =>
    classify(await failureOf(send((await startServer(() => reply)).url)));
  const google = (baseUrl) => new GoogleGenAI({ apiKey: 'none', httpOptions: { baseUrl } }).models;

  it.each([
    ['createFetch', (url) => createFetch()(url)],
    ['axios', (url) => axios.get(url)],
    ['got', (url) => got(url, { retry: { limit: 0 } })],
    ['openai', (url) => openaiAt(url).chat.completions.create(CHAT)],
    ["Google's SDK", (url) => google(url).generateContent({ model: 'any', contents: 'Why?' })],
    [
      'ai',
      (baseURL) =>
        generateText({
          model: createOpenAI({ baseURL, apiKey: 'none' }).chat('any'),
          prompt: 'Why?',
          maxRetries: 0,
        }),
    ],
  ])('is read through %s', async (_, send) => {
    expect(await verdictOn(send, { status: 429, body: RETRY_INFO })).toMatchObject({
      decision: 'RETRY_WITH_DELAY',
      retryAfterMs: 6_000,
    });
  });

  it.each([
    [{ body: [RETRY_INFO] }, 6_000],
    [{ body: RETRY_INFO, status: 503 }, 6_000],
    [{ body: RETRY_INFO, headers: { 'retry-after': '2' } }, 2_000],
    [{ body: { parameters: { retry_after: 7 } } }, 7_000],
    [{ body: { retry_after: 0.25 } }, 250],
    [{ body: { retry_after_ms: 1_500 } }, 1_500],
    [{ body: { error: { message: 'Please try again in 1m2.5s. Visit us.' } } }, 62_500],
    [{ body: { error: { message: 'Please retry after 9 seconds.' } } }, 9_000],
    [{ body: { error: { code: 'rate_limit' }, retry_after: 3 } }, 3_000],
    [{ body: { retry_after: -1, retryDelay: 'soon' } }, undefined],
    [{ body: RETRY_INFO, status: 400 }, undefined],
  ])('in %j is %s ms', async (reply, waitMs) => {
    expect((await verdictOn((url) => axios.get(url), { status: 429, ...reply })).retryAfterMs).toBe(waitMs);
  });

  it('is waited out by a retry', async () => {
    const server = (await startServer()).next({ status: 429, body: { retryDelay: '1.5s' } });
    const policy = createPolicy({ retry: {}, logger: quiet });
    const waits = [];
    policy.onEvent((event) => event.type === 'retry' && waits.push(event.delayMs));
    await policy.execute(() => axios.post(server.url));
    expect(waits[0]).toBeGreaterThanOrEqual(1_500);
    expect(server.calls).toBe(2);
  });
});

describe("an error in a stream's first chunk", () => {
  it.each([
    [{ code: 502 }, true, 2],
    [{ code: '503', message: 'No provider' }, true, 2],
    [{ code: 429, message: 'Try again in 5ms' }, true, 2],
    [{ code: 'server_is_overloaded' }, true, 2],
    [{ code: 400 }, true, 1],
    [{ code: 429, type: 'insufficient_quota' }, true, 1],
    [{ code: 502 }, false, 1],
    [{ code: 429 }, false, 1],
  ])('%j, with idempotent: %s, leads to %i calls', async (error, idempotent, calls) => {
    let requests = 0;
    const url = await listen(
      createHttpServer((_request, response) => {
        const data = ++requests === 1 ? { error } : { choices: [] };
        response
          .writeHead(200, { 'content-type': 'text/event-stream', connection: 'close' })
          .end(`data: ${JSON.stringify(data)}\n\n`);
      }),
    );
    const chunks = [];
    const ask = async () => {
      for await (const chunk of await openaiAt(url).chat.completions.create({ ...CHAT, stream: true }))
        chunks.push(chunk);
    };
    await createPolicy({ retry: { delay: 1 }, idempotent, logger: quiet })
      .execute(ask)
      .catch(() => undefined);
    expect([requests, chunks.length]).toEqual([calls, calls - 1]);
  });
});

it.each([
  ["the ai SDK's error part", { type: 'overloaded_error', message: 'Overloaded' }, true],
  ["a gateway's error", { code: 502, message: 'Provider returned error' }, true],
  ["a remote RpcException's data", { code: 500, message: 'No' }, false],
  [
    "Bedrock's stream event",
    Object.assign(new Error('x'), { name: 'ThrottlingException', $fault: 'client' }),
    true,
  ],
  [
    "Bedrock's refusal",
    Object.assign(new Error('x'), { name: 'ValidationException', $fault: 'client' }),
    false,
  ],
  [
    "GitHub's GraphQL limit",
    Object.assign(new Error('x'), { response: { errors: [{ type: 'RATE_LIMITED' }] } }),
    true,
  ],
])('whether %s is transient', (_, error, isTransient) => {
  const { decision, delivery } = classify(error);
  expect([decision !== 'NON_RETRYABLE', delivery]).toEqual([isTransient, 'unknown']);
});

describe.each([
  ['node:http2', (_url, session) => once(session.request({ ':method': 'POST' }).end('x'), 'response')],
  ['axios', (url) => axios.post(url, 'x', { httpVersion: 2 })],
  ['undici', (url) => dispatcherFor(url).request({ path: '/', method: 'POST', body: 'x' })],
  ['createFetch', (url) => createFetch()(url, { method: 'POST', body: 'x', dispatcher: dispatcherFor(url) })],
])('a POST over HTTP/2, by %s', (_, post) => {
  it.each([
    ['NGHTTP2_REFUSED_STREAM', 2],
    ['NGHTTP2_INTERNAL_ERROR', 1],
  ])('that is reset with %s arrives %i times', async (code, count) => {
    let streams = 0;
    const server = createServer()
      .on('session', (session) => afterTest(() => session.destroy()))
      .on('stream', (stream) => {
        stream.on('error', () => undefined);
        if (++streams === 1) stream.close(constants[code]);
        else stream.resume().respond({ ':status': 204 });
      });
    const url = await listen(server);
    const session = connect(url);
    afterTest(() => session.destroy());
    await once(session, 'connect');
    const outcome = createPolicy({ retry: {}, logger: quiet }).execute(() => post(url, session));
    expect([
      await outcome.then(
        () => true,
        () => false,
      ),
      streams,
    ]).toEqual([count === 2, count]);
  });
});

function dispatcherFor(url) {
  const client = new H2CClient(url);
  afterTest(() => client.destroy());
  return client;
}
