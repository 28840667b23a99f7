// The examples of docs/guide/llm.md as they are written, with the real SDKs and a mock of each provider.
import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import * as aiOpenai from '@ai-sdk/openai';
import * as anthropic from '@anthropic-ai/sdk';
import { describe, expect, it } from '@jest/globals';
import * as ai from 'ai';
import * as openai from 'openai';
import * as rxjs from 'rxjs';
import { advance, afterTest, startServer, useFakeClock } from '../../../libs/test-kit/src/fixtures.js';
import { fromManual } from '../../../libs/test-kit/src/manual.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';

// The `ai` SDK warns that it does not know the manual's made-up model.
Object.assign(globalThis, { AI_SDK_LOG_WARNINGS: false });

const chunk = (delta, finish_reason = null) =>
  `data: ${JSON.stringify({ id: '1', choices: [{ index: 0, delta, finish_reason }] })}\n\n`;
const event = (type, more) => `event: ${type}\ndata: ${JSON.stringify({ type, ...more })}\n\n`;
const PARTS = {
  '/chat/completions': [
    chunk({ role: 'assistant', content: '' }),
    chunk({ content: 'Hello' }),
    chunk({}, 'stop'),
  ],
  '/responses': [
    event('response.created', { response: { id: '1', created_at: 1, model: 'any' } }),
    event('response.output_item.added', { output_index: 0, item: { type: 'message', id: 'm' } }) +
      event('response.output_text.delta', { item_id: 'm', delta: 'Hello' }),
    event('response.completed', { response: { usage: { input_tokens: 1, output_tokens: 1 } } }),
  ],
  '/v1/messages': [
    event('message_start'),
    event('content_block_delta', { delta: { type: 'text_delta', text: 'Hi' } }),
    event('message_stop'),
  ],
};
const ANSWERS = { empty: 1, half: 2, whole: 3 };

const FAILURES = {
  '/chat/completions': 'data: {"error":{"code":502}}\n\n',
  '/responses': event('error', {
    sequence_number: 0,
    error: { type: 'server_error', code: 'server_error', message: 'No' },
  }),
};
const THOUGHTS = 24;
/** One piece of a model's reasoning. */
const REASONING = {
  '/chat/completions': (index) => chunk(index % 2 ? { reasoning: 'Hm' } : { reasoning_content: 'Hm' }),
  '/v1/messages': () => event('content_block_delta', { delta: { type: 'thinking_delta', thinking: 'Hm' } }),
  '/responses': (index) =>
    index === 0
      ? event('response.output_item.added', { output_index: 0, item: { type: 'reasoning', id: 'r' } })
      : event('response.reasoning_summary_text.delta', { item_id: 'r', summary_index: 0, delta: 'Hm' }),
};

/** Reasons for two minutes of the fake clock, which moves only once the reader has had each thought. */
async function reason(path, response, reader) {
  const [opening, ...rest] = PARTS[path];
  response.write(opening);
  for (let index = 0; index < THOUGHTS; index++) {
    response.write(REASONING[path](index));
    await once(reader, 'value');
    await advance(5_000);
  }
  response.end(rest.join(''));
}

/** Answers each request as the script says, and then in whole. */
async function startProviders(script) {
  const [paths, reader] = [[], new EventEmitter()];
  const server = createServer((request, response) => {
    const answer = script[paths.push(request.url) - 1] ?? 'whole';
    request.resume();
    if (answer === 503) return response.writeHead(503).end('{}');
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    if (answer === 'reasoned') return void reason(request.url, response, reader);
    if (answer === 'error') return response.end(FAILURES[request.url]);
    response.end(PARTS[request.url].slice(0, ANSWERS[answer]).join(''));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => [server.close(), server.closeAllConnections()]);
  return { paths, reader, baseURL: `http://127.0.0.1:${server.address().port}` };
}

async function read(name, method, script) {
  const { paths, reader, baseURL } = await startProviders(script);
  const local = (Client) => ({
    default: function (options) {
      return new Client({ ...options, baseURL, apiKey: 'none' });
    },
  });
  const type = fromManual('guide/llm.md', name, {
    ai,
    rxjs,
    openai: local(openai.OpenAI),
    '@anthropic-ai/sdk': local(anthropic.Anthropic),
    '@ai-sdk/openai': { openai: aiOpenai.createOpenAI({ baseURL, apiKey: 'none' }) },
  });
  const { app, resilience } = await startContext({ providers: [type] });
  resilience.setBackoffScale(0);
  const given = [];
  try {
    for await (const text of app.get(type)[method]('Why?')) {
      given.push(text);
      reader.emit('value');
    }
  } catch (error) {
    given.push(error.code);
  }
  return [given, paths.length];
}

describe.each([
  ['Chat', 'ask'],
  ['Writer', 'write'],
])('%s', (name, method) => {
  it.each([
    [[], [['Hello'], 1]],
    [['half'], [['Hello', 'CUT_OFF'], 1]],
    [['empty'], [['Hello'], 2]],
    [[503], [['Hello'], 2]],
    [['error'], [['Hello'], 2]],
  ])('after the answers %j gives %j', async (script, expected) => {
    expect(await read(name, method, script)).toEqual(expected);
  });
});

describe('a model that reasons for longer than the limits', () => {
  useFakeClock();

  it.each([
    ['Chat', 'ask', 'Hello'],
    ['Chat', 'askSecond', 'Hi'],
    ['Writer', 'write', 'Hello'],
  ])('is answered in one call by %s.%s', async (name, method, answer) => {
    const [given, calls] = await read(name, method, ['reasoned']);
    expect([given.join(''), given.length, calls]).toEqual([answer, THOUGHTS + 1, 1]);
  });
});

it.each([
  ['whole', ['Hi']],
  ['half', ['Hi', 'CUT_OFF']],
  ['empty', ['CUT_OFF']],
])("the second provider's %s answer gives %j", async (answer, given) => {
  expect(await read('Chat', 'ask', [503, 'empty', 503, answer])).toEqual([given, 4]);
});

it.each([
  ['max_tokens', 'cut off', 0],
  ['tool_use', '10 turns', 10],
])('the tool loop, whose answers all stop for %s, fails', async (stop_reason, message, count) => {
  const content = [{ type: 'tool_use', id: '1', name: 'stock', input: {} }];
  const [server, calls] = [await startServer(() => ({ body: { content, stop_reason } })), []];
  const tools = { offer: () => ({ list: () => [], call: async (name) => calls.push(name) }) };
  const runAgent = fromManual('guide/llm.md', 'runAgent', {}, { tools, toModelError: String });
  const client = new anthropic.Anthropic({ baseURL: server.url, apiKey: 'none' });
  await expect(runAgent(client, [])).rejects.toThrow(message);
  expect(calls).toHaveLength(count);
});
