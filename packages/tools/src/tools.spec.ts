import { describe, expect, it, jest } from '@jest/globals';
import { Controller, Get, Param, Scope } from '@nestjs/common';
import {
  ApplicationException,
  CircuitBreaker,
  classify,
  currentCall,
  Fallback,
  Retry,
  Timeout,
} from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { Observable, of } from 'rxjs';
import {
  advance,
  afterTest,
  failureOf,
  outage,
  startServer,
  watch,
} from '../../../libs/test-kit/src/fixtures.js';
import { startApp, startContext } from '../../../libs/test-kit/src/nest-app.js';
import { Tool, ToolExecutionException, ToolExecutor, ToolsModule } from './index.js';

const WEATHER_JSON = `{ "tool_id": "weather_api", "idempotent": true,
  "timeout": { "connect": 5000, "read": 15000, "total": 30000 },
  "retry": { "max_attempts": 3, "backoff": "exponential", "initial_delay": 1000 } }`;

const toolWith = (...decorators) => {
  const [first, second = () => undefined] = decorators;
  class Weather {
    @first @second async forecast(work) {
      return work(currentCall());
    }
  }
  return Weather;
};

async function start(tools, Provider = toolWith(Tool('weather_api'))) {
  const context = await startContext({ imports: [ToolsModule.register({ tools })], providers: [Provider] });
  return { ...context, tools: context.app.get(ToolExecutor) };
}

describe('settings', () => {
  it('as plain JSON run as they are written', async () => {
    const [{ tools, resilience }, server, delays] = [
      await start([JSON.parse(WEATHER_JSON)]),
      await startServer(),
      [],
    ];
    resilience.events$.subscribe(({ delayMs }) => delayMs && delays.push(delayMs));
    server.next(503, 'reset');
    const result = await tools.call('weather_api', async () =>
      (await createFetch()(server.url, { method: 'POST' })).json(),
    );
    expect([result, server.calls]).toEqual([{ ok: true }, 3]);
    expect([delays[0] >= 500 && delays[0] <= 1_500, delays[1] >= 1_000 && delays[1] <= 3_000]).toEqual([
      true,
      true,
    ]);
  });

  it('reach any createFetch inside the tool', async () => {
    const [{ tools }, server] = [
      await start({ weather_api: { timeout: { read: 50 } } }),
      (await startServer()).always('hang'),
    ];
    const { cause } = await failureOf(
      tools.call('weather_api', () => createFetch({ read: '1m' })(server.url)),
    );
    expect(cause.message).toContain('did not answer within 50 ms');
  });

  it.each([
    ['none', {}, [Tool('weather_api')], 30_000, 1],
    ['a long total', { timeout: { total: '2m' } }, [Tool('weather_api')], 120_000, 1],
    ['a long read', { timeout: { connect: '5s', read: '1m' } }, [Tool('weather_api')], 65_000, 1],
    [
      'inline ones over the module',
      { timeout: '1s', retry: { delay: 1 } },
      [Tool('weather_api', { timeout: '2s', idempotent: true })],
      2_000,
      3,
    ],
    [
      'decorators over both',
      { timeout: '1s', retry: { delay: 1 } },
      [Tool('weather_api'), Retry({ maxAttempts: 2, idempotent: true })],
      1_000,
      2,
    ],
  ])('%s', async (_, settings, decorators, limitMs, attempts) => {
    const { tools } = await start({ weather_api: settings }, toolWith(...decorators));
    jest.useFakeTimers();
    afterTest(() => jest.useRealTimers());
    const limits = [];
    const call = watch(
      tools.call('weather_api', ({ remainingMs }) => Promise.reject(limits.push(remainingMs) && outage())),
    );
    await advance(100);
    expect([limits[0], call.error.attempts]).toEqual([limitMs, attempts]);
  });

  it.each([
    [
      [{ tool_id: 'weather_api', retry: { max_attempts: 'many' } }],
      'The tool "weather_api": retry.max_attempts is "many"; use a whole number',
    ],
    [
      [{ tool_id: 'weather_api', retry: { initial_delay: 'x' } }],
      'The tool "weather_api": retry.initial_delay is "x"',
    ],
    [
      [{ tool_id: 'weather_api', timeout: { conect: 5 } }],
      'The tool "weather_api": timeout.conect is not an option; use connect.',
    ],
    [
      [{ tool_id: 'weather_api', retry: { delay: 1, initial_delay: 2 } }],
      'delay and initial_delay are the same setting',
    ],
    [[{ tool_id: 'weather_api', timeout: false }], 'The tool "weather_api": timeout is false'],
    [
      [{ tool_id: 'weather_api', callback: { within: '1h' } }],
      '@Tool "weather_api" on Weather.forecast: the app has no queue',
    ],
    [[{ tool_id: 'wether_api' }], 'there is no tool named "wether_api"; use "weather_api"'],
    [[{ retry: {} }], 'tool_id of tools[0]'],
  ])('that are wrong name the tool and the key: %j', async (settings, message) => {
    expect((await failureOf(start(settings))).message).toContain(message);
  });

  it.each([
    [[toolWith(Tool('a'), Timeout(false))], 'every tool needs a timeout'],
    [[toolWith(Tool('a')), toolWith(Tool('a'))], 'another method has this id'],
    [[{ provide: 'x', useClass: toolWith(Tool('a')), scope: Scope.REQUEST }], 'move it to a singleton'],
    [[toolWith(Fallback({ defer: true }))], '@Fallback on Weather.forecast: the app has no queue; add jobs'],
  ])('that cannot work stop the boot (%#)', async (providers, message) => {
    expect(
      (await failureOf(startContext({ imports: [ToolsModule.register()], providers }))).message,
    ).toContain(message);
  });
});

describe('call', () => {
  it("fails with the tool's context, and is classified as its cause", async () => {
    const { tools, resilience } = await start(
      { weather_api: { idempotent: true, retry: { delay: 1 } } },
      toolWith(Tool('weather_api'), CircuitBreaker()),
    );
    const cause = outage();
    const error = await failureOf(tools.call('weather_api', () => Promise.reject(cause)));
    expect(error).toBeInstanceOf(ToolExecutionException);
    expect(error).toMatchObject({
      tool: 'weather_api',
      code: 'DOWN',
      attempts: 3,
      elapsedMs: expect.any(Number),
      cause,
    });
    expect(classify(error)).toEqual(classify(cause));
    expect(resilience.snapshot().circuits).toMatchObject([{ name: 'weather_api', failures: 3 }]);
  });

  it('is answered as its cause', async () => {
    @Controller()
    class Routes {
      constructor(readonly tools: ToolExecutor) {}
      @Tool('fail') async fail(name) {
        throw name === 'bug'
          ? new TypeError('x')
          : new ApplicationException('NO_CITY', 'No such city', { status: 404 });
      }
      @Get(':name') get(@Param('name') name) {
        return this.tools.call('fail', name);
      }
    }
    const { get } = await startApp('express', { imports: [ToolsModule.register()], controllers: [Routes] });
    expect(await get('/city')).toMatchObject({
      status: 404,
      body: { error: { code: 'NO_CITY', message: 'No such city' } },
    });
    expect(await get('/bug')).toMatchObject({ status: 500, body: { error: { code: 'INTERNAL_ERROR' } } });
  });

  it("takes an Observable's last value, obeys a signal, and names what is missing", async () => {
    class Feed {
      @Tool('feed') feed(): Observable<number> {
        return of(1, 2);
      }
    }
    const { tools } = await start([], Feed);
    expect(await tools.call('feed')).toBe(2);
    expect((await failureOf(tools.call('feed', 1, { signal: AbortSignal.abort('stop') }))).cause).toBe(
      'stop',
    );
    await expect(tools.call('fed')).rejects.toThrow('There is no tool named "fed"; use "feed"');
    await expect(tools.submit('feed')).rejects.toThrow('ToolExecutor.submit: the app has no queue');
  });
});
