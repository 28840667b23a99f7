import { describe, expect, it } from '@jest/globals';
import { Controller, Inject, Post, Res } from '@nestjs/common';
import { failureOf, gate, quiet, sleep, startServer, until } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { Bulkhead, createPolicy, ResilienceService, Retry } from '../../../module/src/index.js';

describe.each(ADAPTERS)('on %s, when the client of a POST leaves', (adapter) => {
  async function leave(handle, { isEarly = false } = {}) {
    const [began, mayStart, pulled] = [gate(), gate(), []];
    class Words {
      @Retry({ idempotent: true }) @Bulkhead() async *stream() {
        began.open();
        if (isEarly) await mayStart.promise;
        while (pulled.push(1) < 40) yield await sleep(10).then(() => 'word');
      }
    }
    @Controller()
    class Chat {
      constructor(@Inject(Words) readonly words) {}
      @Post() async chat(@Res() response) {
        for await (const word of this.words.stream()) await handle(word, response.raw ?? response);
      }
    }
    const { app, url, logs } = await startApp(adapter, { controllers: [Chat], providers: [Words] });
    const client = new AbortController();
    void fetch(url, { method: 'POST', signal: client.signal }).catch(() => undefined);
    await began.promise;
    await until(() => isEarly || pulled.length > 2);
    client.abort();
    await sleep(50);
    mayStart.open();
    await until(() => app.get(ResilienceService).snapshot().bulkheads[0].running === 0);
    return [pulled.length < 40 ? 'aborted' : 'ended', logs.errors];
  }

  it.each([false, true])(
    'a stream that is written to it is aborted (before its first value: %s)',
    async (isEarly) => {
      expect(await leave((word, response) => response.write(word), { isEarly })).toEqual(['aborted', []]);
    },
  );

  it('a stream that is read for something else goes on', async () => {
    expect(await leave(() => undefined)).toEqual(['ended', []]);
  });

  it('so does one whose reader is halfway through its own writes', async () => {
    const { url } = await startServer();
    const copy = (word, response) => fetch(url, { method: 'POST' }).then(() => response.write(word));
    expect(await leave(copy)).toEqual(['ended', []]);
  });
});

describe('what returns a generator, and is not one, is as its type says', () => {
  async function* words() {
    yield* ['a', 'b'];
  }
  const all = async (stream) => {
    const values = [];
    for await (const value of stream) values.push(value);
    return values;
  };

  it.each([{}, { rateLimit: { limit: 10, per: '1s' } }])('through execute with %j', async (options) => {
    const policy = createPolicy({ ...options, logger: quiet });
    expect([
      await all(policy.execute(() => words())),
      await all(await policy.execute(() => words())),
    ]).toEqual([
      ['a', 'b'],
      ['a', 'b'],
    ]);
  });

  it('when it is refused', async () => {
    const policy = createPolicy({ circuitBreaker: {} });
    policy.breaker().forceOpen();
    expect(await failureOf(all(policy.execute(() => words())))).toMatchObject({ code: 'CIRCUIT_OPEN' });
  });

  it('as a method, which is told how to be guarded to its end', async () => {
    class Lazy {
      @Retry() read(): AsyncGenerator<string> {
        return words();
      }
    }
    const { app, logs } = await startContext({ providers: [Lazy] });
    for (const _each of [1, 2]) expect(await all(app.get(Lazy).read())).toEqual(['a', 'b']);
    expect(logs.warnings).toEqual([expect.stringContaining('`async *`')]);
  });
});
