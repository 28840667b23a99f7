// The recipes of the page on LLM calls, with the real SDKs and a mock of each API.
import { once } from 'node:events';
import { createServer } from 'node:http';
import Anthropic from '@anthropic-ai/sdk';
import { describe, expect, it } from '@jest/globals';
import { Controller, Sse } from '@nestjs/common';
import OpenAI from 'openai';
import { from, map } from 'rxjs';
import { afterTest, until } from '../../../../libs/test-kit/src/fixtures.js';
import { startApp } from '../../../../libs/test-kit/src/nest-app.js';
import {
  Bulkhead,
  CircuitBreaker,
  currentCall,
  Fallback,
  ResilienceService,
  Retry,
  Timeout,
  TimeoutException,
} from '../../../module/src/index.js';

const prompt = { model: 'model', max_tokens: 9, messages: [], stream: true };
const event = (type, data) =>
  `${type ? `event: ${type}\n` : ''}data: ${JSON.stringify({ type, ...data })}\n\n`;

const SDKS = {
  openai: {
    token: (content) => event(undefined, { choices: [{ delta: { content } }] }),
    overload: event(undefined, { error: { type: 'server_error', message: 'Overloaded' } }),
    async *stream(baseURL, signal) {
      const client = new OpenAI({ baseURL, apiKey: 'key', maxRetries: 0 });
      for await (const chunk of await client.chat.completions.create(prompt, { signal }))
        yield chunk.choices[0].delta.content;
    },
  },
  anthropic: {
    token: (text) => event('content_block_delta', { delta: { type: 'text_delta', text } }),
    overload: event('error', { error: { type: 'overloaded_error', message: 'Overloaded' } }),
    async *stream(baseURL, signal) {
      const client = new Anthropic({ baseURL, apiKey: 'key', maxRetries: 0 });
      for await (const chunk of await client.messages.create(prompt, { signal })) yield chunk.delta.text;
    },
  },
};

describe.each(Object.keys(SDKS))('a completion from %s', (name) => {
  const { token, overload, stream } = SDKS[name];

  /** Each request gets the next answer: a status, or text that is followed by the end unless it stalls. */
  async function start(answers, idle = '1m') {
    const seen = { requests: 0, closed: 0 };
    const server = createServer((request, response) => {
      const { status = 200, text = '', stalls } = answers[seen.requests++];
      request.resume();
      response.on('close', () => (seen.closed += 1));
      response
        .writeHead(status, { 'content-type': 'text/event-stream', 'retry-after-ms': '1' })
        [stalls ? 'write' : 'end'](text);
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    afterTest(() => server.close().closeAllConnections());

    @Controller()
    class Chat {
      @Sse('chat') chat() {
        return from(this.complete()).pipe(map((data) => ({ data })));
      }
      @Fallback('second')
      @Retry({ idempotent: true, delay: 1 })
      @CircuitBreaker()
      @Bulkhead()
      @Timeout({ idle })
      async *complete() {
        yield* stream(`http://127.0.0.1:${server.address().port}`, currentCall().signal);
      }
      async *second() {
        yield 'second provider';
      }
    }
    const { app, url } = await startApp('express', { controllers: [Chat] });
    const read = async () => {
      const tokens = [];
      await from(app.get(Chat).complete())
        .forEach((each) => tokens.push(each))
        .catch((error) => tokens.push(error));
      return tokens;
    };
    return { seen, read, url, running: () => app.get(ResilienceService).snapshot().bulkheads[0].running };
  }

  it('is retried after an overload before the first token, as a status or in the stream', async () => {
    const { read } = await start([{ status: 529 }, { text: overload }, { text: token('a') + token('b') }]);
    expect(await read()).toEqual(['a', 'b']);
  });

  it('gives no token twice after an overload midway', async () => {
    const { read, seen } = await start([{ text: token('a') + overload }]);
    expect([await read(), seen.requests]).toEqual([['a', expect.any(Error)], 1]);
  });

  it('fails over when the provider is down, and not for a bad request', async () => {
    const { read } = await start([503, 503, 503, 400].map((status) => ({ status })));
    expect([await read(), await read()]).toEqual([
      ['second provider'],
      [expect.objectContaining({ status: 400 })],
    ]);
  });

  it('ends at idle when it stalls, and closes the socket', async () => {
    const { read, seen } = await start([{ text: token('a'), stalls: true }], 100);
    expect(await read()).toEqual(['a', expect.any(TimeoutException)]);
    await until(() => seen.closed === 1);
  });

  it('closes the upstream socket when the client hangs up', async () => {
    const { url, seen, running } = await start([{ text: token('a'), stalls: true }]);
    let text = '';
    for await (const chunk of (await fetch(`${url}/chat`)).body)
      if ((text += Buffer.from(chunk)).includes('data: a')) break;
    await until(() => seen.closed === 1);
    expect(running()).toBe(0);
  });
});
