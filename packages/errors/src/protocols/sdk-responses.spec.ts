// Answers that say "wait" or "no" in their own way, through the real clients.
import { describe, expect, it } from '@jest/globals';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import slack from '@slack/web-api';
import axios from 'axios';
import { afterTest, failureOf, startServer } from '../../../../libs/test-kit/src/fixtures.js';
import { grpcClient, startGrpcServer } from '../../../../libs/test-kit/src/grpc.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { createFetch } from '../../../http/src/index.js';
import {
  CircuitBreaker,
  classify,
  currentCall,
  effect,
  failureContext,
  Retry,
  Timeout,
} from '../../../module/src/index.js';
import { toModelError, Tool, ToolExecutor, ToolsModule } from '../../../tools/src/index.js';

class Guards {
  @Retry({ delay: 1 }) @CircuitBreaker() async retry(work) {
    return work();
  }
  @Retry({ delay: 1, idempotent: true, maxAttempts: 4 }) @CircuitBreaker() @Timeout(500) async keyed(work) {
    return work();
  }
  @Tool('lookup') async lookup(work) {
    return work();
  }
}

async function start() {
  const { app, resilience } = await startContext({ imports: [ToolsModule.register()], providers: [Guards] });
  const waits = [];
  resilience.setBackoffScale(0);
  resilience.events$.subscribe(({ type, delayMs }) => type === 'retry' && waits.push(delayMs));
  const counted = () => resilience.snapshot().circuits.reduce((sum, { failures }) => sum + failures, 0);
  return { guards: app.get(Guards), tools: app.get(ToolExecutor), waits, counted };
}

const NOW = 1_800_000_000;
const date = new Date(NOW * 1_000).toUTCString();

describe.each([403, 429])('a %i', (status) => {
  const verdictOf = async (headers) => {
    const server = await startServer(() => ({ status, headers: { date, ...headers } }));
    const errors = [
      await failureOf(createFetch()(server.url)),
      await failureOf(axios(server.url, { proxy: false })),
    ];
    expect(classify(errors[0])).toEqual(classify(errors[1]));
    return classify(errors[0]);
  };

  it.each([
    { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': NOW + 7 },
    { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': (NOW + 7) * 1_000 },
    { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '7' },
    { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': NOW + 9, 'x-ratelimit-reset-after': '7.0' },
    { 'x-rate-limit-remaining': '0', 'x-rate-limit-reset': NOW + 7 },
    { 'ratelimit-remaining': '0', 'ratelimit-reset': '7' },
    { ratelimit: '"day";r=10;t=5000, "minute";r=0;t=7' },
    { ratelimit: 'limit=10, remaining=0, reset=7' },
    {
      'x-ratelimit-remaining-tokens': '0',
      'x-ratelimit-reset-tokens': '0m7s',
      'x-ratelimit-reset-requests': '1h',
    },
    {
      'anthropic-ratelimit-tokens-remaining': '0',
      'anthropic-ratelimit-tokens-reset': new Date((NOW + 7) * 1_000).toISOString(),
    },
  ])('with %j is as one with Retry-After: 7', async (headers) => {
    expect(await verdictOf(headers)).toEqual(await verdictOf({ 'retry-after': '7' }));
  });

  it.each([
    { 'x-ratelimit-remaining': '12', 'x-ratelimit-reset': NOW + 7 },
    { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': 'soon' },
  ])('with %j is as one with neither', async (headers) => {
    expect(await verdictOf(headers)).toEqual(await verdictOf({}));
  });
});

describe.each([true, false])("Slack's SDK, with rejectRateLimitedCalls %s", (rejectRateLimitedCalls) => {
  const post = ({ url }) =>
    new slack.WebClient('none', {
      slackApiUrl: url,
      retryConfig: { retries: 0 },
      rejectRateLimitedCalls,
      logLevel: 'error',
    }).chat.postMessage({ channel: 'orders', text: 'Hello' });

  it('is retried after a 429', async () => {
    const [{ guards, waits }, server] = [await start(), await startServer()];
    server.next({ status: 429, headers: { 'retry-after': '1' } });
    // Unless it is told to reject, it first sleeps out of our sight.
    await guards.retry(() => (rejectRateLimitedCalls ? post(server) : effect(() => post(server))));
    expect([server.calls, waits[0] >= 1_000]).toEqual([2, true]);
  });

  it('opens no circuit for a wrong channel', async () => {
    const [{ guards, counted }, server] = [
      await start(),
      await startServer(() => ({ body: { ok: false, error: 'channel_not_found' } })),
    ];
    const error = await failureOf(guards.retry(() => post(server)));
    expect([classify(error).kind, counted(), server.calls]).toEqual(['business', 0, 1]);
  });
});

describe.each([
  ['an issued key', (url) => createFetch({ idempotencyKey: true })(url, { method: 'POST' })],
  [
    'a key of its own',
    (url) => createFetch()(url, { method: 'POST', headers: { 'idempotency-key': 'order-7' } }),
  ],
  [
    "the call's key through axios",
    (url) =>
      axios.post(url, '', {
        proxy: false,
        signal: currentCall().signal,
        headers: { 'idempotency-key': currentCall().idempotencyKey },
      }),
  ],
])('a charge with %s', (_, charge) => {
  it('waits and repeats when its repeat finds the key in use', async () => {
    const [{ guards, waits, counted }, server] = [await start(), await startServer()];
    server.next('hang', 409, 409);
    await guards.keyed(() => charge(server.url));
    const keys = new Set(server.requests.map(({ headers }) => headers['idempotency-key']));
    expect([server.calls, keys.size, waits[1] >= 1_000, counted()]).toEqual([4, 1, true, 1]);
  });

  it.each([
    ['a first 409', [409], 1],
    ['a replayed 409', ['reset', { status: 409, headers: { 'idempotent-replayed': 'true' } }], 2],
  ])('takes %s for the answer', async (_title, script, calls) => {
    const [{ guards }, server] = [await start(), await startServer()];
    server.next(...script);
    await failureOf(guards.keyed(() => charge(server.url)));
    expect(server.calls).toBe(calls);
  });

  it('stops, in doubt, when the server does not know the outcome', async () => {
    const [{ guards }, server] = [await start(), await startServer()];
    server.always({ status: 409, body: { error: { code: 'IDEMPOTENCY_OUTCOME_UNKNOWN' } } });
    const error = await failureOf(guards.keyed(() => charge(server.url)));
    expect([server.calls, failureContext(error).delivery]).toEqual([1, 'unknown']);
  });
});

it.each([
  'gRPC message exceeds maximum size 4194304: 5000000',
  'Sending message exceeds the maximum configured message size.',
  'trying to send message larger than max (5 vs. 4)',
])('a gRPC handler whose reply gets "%s" runs once', async (details) => {
  const [{ guards }, server] = [await start(), await startGrpcServer((done) => done({ code: 8, details }))];
  const client = grpcClient(server.port);
  afterTest(() => [client.close(), server.stop()]);
  await failureOf(guards.retry(() => client.call()));
  expect(server.received).toHaveLength(1);
});

it.each([{ structuredContent: { count: 'many' } }, {}])(
  'an MCP tool that gives %j may have happened',
  async (result) => {
    const [server, client] = [
      new Server({ name: 'a', version: '1' }, { capabilities: { tools: {} } }),
      new Client({ name: 'b', version: '1' }),
    ];
    const outputSchema = { type: 'object', properties: { count: { type: 'number' } } };
    server.setRequestHandler(ListToolsRequestSchema, () => ({
      tools: [{ name: 'order', inputSchema: { type: 'object' }, outputSchema }],
    }));
    server.setRequestHandler(CallToolRequestSchema, () => ({ content: [], ...result }));
    await Promise.all(
      InMemoryTransport.createLinkedPair().map((end, index) => [server, client][index].connect(end)),
    );
    afterTest(() => client.close());
    await client.listTools();
    const error = await failureOf(
      (await start()).tools.call('lookup', () => client.callTool({ name: 'order' })),
    );
    expect(toModelError(error)).toMatchObject({ mayHaveHappened: true, retryable: false });
  },
);
