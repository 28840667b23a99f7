import { describe, expect, it, jest } from '@jest/globals';
import { firstValueFrom, Observable, of, throwError, timer, map } from 'rxjs';
import {
  advance,
  failureOf,
  hang,
  refused,
  sleep,
  startServer,
  useFakeClock,
  watch,
} from '../../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import {
  Bulkhead,
  ConfigurationError,
  createPolicy,
  currentCall,
  definePolicy,
  Retry,
  Timeout,
  TimeoutException,
  UpstreamException,
} from '../../../module/src/index.js';

const custom = (handler, place = { inside: 'retry' }, name = 'custom') =>
  definePolicy({ name, ...place, create: () => handler })();
const unauthorized = () => UpstreamException.fromResponse(new Response(null, { status: 401 }));

async function provide(Provider, resilience) {
  const context = await startContext({ providers: [Provider], resilience });
  return { ...context, client: context.app.get(Provider) };
}

const RefreshToken = definePolicy({
  name: 'refreshToken',
  inside: 'retry',
  create: (options) => async (call, next) => {
    try {
      return await next();
    } catch (error) {
      if (error.upstreamStatus !== 401 || !call.mayRepeat(error)) throw error;
      await options.refresh(call.self);
      return next();
    }
  },
});
const refresh = (self) => (self.token = 'fresh');

describe('on the fake clock', () => {
  useFakeClock();

  it('runs two attempts at once, each with its own timeout, signal and bulkhead slot', async () => {
    const Staggered = custom((_call, next) => Promise.any([next(), sleep(60).then(() => next())]));
    const runs = [];
    class Client {
      @Staggered @Bulkhead({ maxConcurrent: 2 }) @Timeout(100) async read() {
        const { signal, remainingMs, attempt } = currentCall();
        runs.push({ signal, remainingMs });
        await sleep(attempt === 1 ? 300 : 90);
        return attempt;
      }
    }
    const { client, resilience } = await provide(Client);
    const state = () => [
      resilience.snapshot().bulkheads[0].running,
      runs.map(({ signal }) => signal.aborted),
    ];

    const call = watch(client.read());
    await advance(99);
    expect(state()).toEqual([2, [false, false]]);
    await advance(1);
    expect(state()).toEqual([2, [true, false]]);
    await advance(50);
    expect([call.value, ...state()]).toEqual([2, 1, [true, false]]);
    await advance(150);
    expect([runs.map(({ remainingMs }) => remainingMs), state()[0], jest.getTimerCount()]).toEqual([
      [100, 100],
      0,
      0,
    ]);
  });

  it.each([{ inside: 'retry' }, { inside: 'circuitBreaker' }])(
    '%j, cancels one attempt, which counts against no breaker',
    async (place) => {
      const impatient = custom((_call, next) => {
        const attempt = new AbortController();
        setTimeout(() => attempt.abort(new TimeoutException()), 2_000);
        return next(attempt);
      }, place);
      const [policy, signals] = [createPolicy({ circuitBreaker: {}, use: [impatient] }), []];
      const call = watch(policy.execute(({ signal }) => signals.push(signal) && hang()));
      await advance(2_000);
      expect([call.error.code, signals[0].aborted, policy.snapshot().circuits[0].calls]).toEqual([
        'TIMEOUT',
        true,
        0,
      ]);
    },
  );

  it('is ended by the total timeout, though it heeds no signal, and starts nothing afterwards', async () => {
    const work = jest.fn();
    const dawdling = custom((_call, next) => sleep(500).then(() => next()));
    const call = watch(createPolicy({ timeout: { total: 100 }, use: [dawdling] }).execute(work));
    await advance(100);
    expect(call.error.code).toBe('TIMEOUT');
    await advance(500);
    expect(work).not.toHaveBeenCalled();
  });

  it('inside the bulkhead, keeps one slot through its pauses', async () => {
    const twice = custom(
      (_call, next) =>
        next()
          .then(() => sleep(50))
          .then(() => next()),
      { inside: 'bulkhead' },
    );
    const policy = createPolicy({ bulkhead: {}, timeout: 40, use: [twice] });
    const call = watch(policy.execute(({ attempt }) => attempt));
    await advance(49);
    expect(policy.snapshot().bulkheads[0].running).toBe(1);
    await advance(1);
    expect([call.value, policy.snapshot().bulkheads[0].running, jest.getTimerCount()]).toEqual([2, 0, 0]);
  });

  it("lets only the chosen attempt's values reach an Observable's subscriber", async () => {
    const Race = custom((_call, next) => Promise.any([next(), next()]));
    const Twice = custom((_call, next) => next().then(() => next()));
    const Doubled = custom(async (_call, next) => 2 * (await next()));
    class Client {
      @Race @Bulkhead() race(): Observable<number> {
        const { attempt } = currentCall();
        return timer(attempt === 1 ? 50 : 10).pipe(map(() => attempt));
      }
      @Twice twice(): Observable<number> {
        return of(currentCall().attempt);
      }
      @Doubled doubled(): Observable<number> {
        return of(21);
      }
    }
    const { client, resilience } = await provide(Client);
    const seen = [[], [], []];
    [client.race(), client.twice(), client.doubled()].forEach((stream, index) =>
      stream.subscribe({ next: (value) => seen[index].push(value), complete: () => seen[index].push('end') }),
    );
    await advance(100);
    expect([seen, resilience.snapshot().bulkheads[0].running]).toEqual([
      [
        [2, 'end'],
        [2, 'end'],
        [42, 'end'],
      ],
      0,
    ]);
  });
});

it('refreshes a token after a 401, for a promise and an Observable', async () => {
  class Client {
    token = 'stale';
    @RefreshToken({ refresh }) async read() {
      if (this.token === 'stale') throw unauthorized();
      return 'data';
    }
    @RefreshToken({ refresh }) observe(): Observable<string> {
      return this.token === 'stale' ? throwError(unauthorized) : of('data');
    }
  }
  expect([await new Client().read(), await firstValueFrom(new Client().observe())]).toEqual(['data', 'data']);
});

it('is told that a method which has written may not be repeated', async () => {
  const server = await startServer();
  class Client {
    @RefreshToken({ refresh }) async send() {
      await fetch(server.url, { method: 'POST' });
      throw unauthorized();
    }
  }
  await expect(new Client().send()).rejects.toMatchObject({ upstreamStatus: 401 });
  expect(server.calls).toBe(1);
});

it('takes its place beside any policy, also one of its own kind, and is created once per method', async () => {
  const order = [];
  const create = jest.fn((name) => (call, next) => order.push(`${name} ${call.args[0]}`) && next());
  const at = (name, place) => definePolicy({ name, ...place, create })(name);
  const [deep, first, second, outer] = [
    at('deep', { inside: 'second' }),
    at('first', { inside: 'retry' }),
    at('second', { inside: 'retry' }),
    at('outer', { outside: 'retry' }),
  ];
  class Client {
    @deep @first @second @outer @Retry({ delay: 0, maxAttempts: 2 }) async call(_id) {
      throw refused();
    }
  }
  const { client } = await provide(Client);
  await failureOf(client.call(7));
  expect(order.join()).toBe('outer 7,first 7,second 7,deep 7,first 7,second 7,deep 7');
  await failureOf(client.call(8));
  expect(create).toHaveBeenCalledTimes(4);
});

it('names what is wrong with a definition', async () => {
  const create = () => () => undefined;
  expect(() => definePolicy({ name: 'x', create })).toThrow('give one of inside and outside');
  expect(() => definePolicy({ name: 'x', inside: 'retry' })).toThrow('create is missing; use a function');
  const building =
    (...use) =>
    () =>
      createPolicy({ use });
  expect(building(custom(create(), { inside: 'retyr' }))).toThrow('inside is "retyr"; use one of fallback,');
  expect(building(custom(create(), { inside: 'circuitbreaker' }))).toThrow('use "circuitBreaker"');
  expect(building(custom(create(), undefined, 'retry'))).toThrow('two policies named "retry"');
  expect(building(custom('no function'))).toThrow('create must return a function');
  expect(building(RefreshToken)).toThrow(ConfigurationError);
});
