import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, it } from '@jest/globals';
import { Controller, Inject, Post, Res } from '@nestjs/common';
import { afterTest, gate, startServer } from '../../../../libs/test-kit/src/fixtures.js';
import { startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { Coalesce, currentCall, Retry, Timeout } from '../../../module/src/index.js';

const WORDS = 60;

class Elsewhere {
  @Coalesce({ key: () => 'all' }) async token() {}
}

/** Answers with a word every 10 ms, and tells whether it got to the end. */
async function startModel() {
  const ending = gate();
  const server = createServer((request, response) => {
    let words = 0;
    request.resume();
    const timer = setInterval(() => (++words < WORDS ? response.write('word') : response.end()), 10);
    response.on('close', () => {
      clearInterval(timer);
      ending.open(response.writableEnded ? 'ended' : 'aborted');
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  afterTest(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, ending: ending.promise };
}

describe.each([
  ['a bare app', 'express', {}],
  ['an app with a @Coalesce elsewhere', 'express', { providers: [Elsewhere] }],
  ['an app with a @Coalesce elsewhere', 'fastify', { providers: [Elsewhere] }],
  ['an app that propagates', 'express', { resilience: { propagate: { accept: true } } }],
])("in %s on %s, when the client leaves a model's stream", (_, adapter, { providers = [], resilience }) => {
  async function leave({ writes, isGuarded }) {
    const [model, store] = [await startModel(), await startServer()];
    const save = (moment) => writes === moment && fetch(store.url, { method: 'POST' });
    class Model {
      @Retry({ idempotent: true }) async *complete() {
        yield* (await fetch(model.url, { method: 'POST', signal: currentCall().signal })).body;
      }
    }
    @Controller()
    class Chat {
      constructor(@Inject(Model) readonly model) {}
      @Post() @(isGuarded ? Timeout('1m') : () => undefined) async chat(@Res() response) {
        await save('before');
        for await (const word of this.model.complete()) {
          await save('during');
          (response.raw ?? response).write(word);
        }
      }
    }
    const app = await startApp(adapter, {
      controllers: [Chat],
      providers: [Model, ...providers],
      resilience,
    });
    await (await fetch(app.url, { method: 'POST' })).body.cancel();
    return model.ending;
  }

  it.each([
    [{}, 'aborted'],
    [{ writes: 'before' }, 'aborted'],
    [{ writes: 'during' }, 'ended'],
    [{ isGuarded: true }, 'aborted'],
    [{ isGuarded: true, writes: 'during' }, 'ended'],
  ])('with a handler of %j, it is %s', async (handler, expected) => {
    expect(await leave(handler)).toBe(expected);
  });
});
