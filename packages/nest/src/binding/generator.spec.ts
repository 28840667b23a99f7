import { describe, expect, it, jest } from '@jest/globals';
import { concat, from, NEVER, Observable, of, throwError } from 'rxjs';
import {
  advance,
  failureOf,
  hang,
  outage,
  quiet,
  sleep,
  useFakeClock,
  watch,
} from '../../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import {
  Bulkhead,
  CircuitBreaker,
  Coalesce,
  createPolicy,
  currentCall,
  Fallback,
  Hedge,
  InfrastructureException,
  Retry,
  Timeout,
} from '../../../module/src/index.js';

useFakeClock();

const guarded = (options = {}) =>
  createPolicy({ bulkhead: { maxConcurrent: 2 }, circuitBreaker: {}, logger: quiet, ...options });
const leftOver = (policy) => [policy.snapshot().bulkheads[0].running, jest.getTimerCount()];

async function readAll(stream, values = []) {
  for await (const value of stream) values.push(value);
  return values;
}

describe('an async generator', () => {
  it('is retried until its first value, and keeps its context across each yield', async () => {
    class Client {
      @Fallback({ value: 'spare' })
      @Retry({ idempotent: true, delay: 1 })
      @Bulkhead()
      @Timeout('1s')
      async *tokens() {
        if (currentCall().attempt < 3) throw outage();
        for (let count = 0; count < 3; count++) yield await sleep(600).then(() => currentCall().attempt);
      }
    }
    const read = watch(readAll(new Client().tokens()));
    await advance(2_000);
    expect(read.value).toEqual([3, 3, 3]);
  });

  it.each([
    ['a value', { value: 'spare' }, ['spare']],
    [
      'another stream',
      async function* () {
        yield* ['a', 'b'];
      },
      ['a', 'b'],
    ],
  ])('falls back to %s before its first value, and not after it', async (_name, fallback, expected) => {
    const policy = guarded({ fallback });
    const failingAfter = (values) =>
      policy.execute(async function* () {
        yield* values;
        throw outage();
      });
    expect(await readAll(failingAfter([]))).toEqual(expected);
    const values = [];
    expect(await failureOf(readAll(failingAfter([1]), values))).toBeInstanceOf(InfrastructureException);
    expect([values, policy.snapshot().circuits[0].failures]).toEqual([[1], 2]);
  });

  it('holds its slot to the end, where its outcome is recorded, and is never ahead of its consumer', async () => {
    const [policy, outcomes] = [guarded({ timeout: { idle: 100 } }), []];
    policy.onEvent(({ type }) => /success|failure/.test(type) && outcomes.push(type));
    let made = 0;
    const stream = policy.execute(async function* () {
      while (made < 3) yield ++made;
    });
    await stream.next();
    await advance(60_000);
    expect([made, outcomes, leftOver(policy)]).toEqual([1, [], [1, 0]]);
    expect([await readAll(stream), outcomes, leftOver(policy)]).toEqual([[2, 3], ['success'], [0, 0]]);
  });

  it.each([
    [
      'breaks',
      async (stream) => {
        for await (const value of stream) if (value) break;
      },
    ],
    [
      'throws',
      (stream) =>
        stream
          .next()
          .then(() => stream.throw(new Error('mine')))
          .catch(() => undefined),
    ],
    [
      'leaves while it waits',
      async (stream) => {
        await stream.next();
        await Promise.all([stream.next(), sleep(5).then(() => stream.return())]);
      },
    ],
    [
      'leaves before the first value',
      (stream) => Promise.all([stream.next(), sleep(5).then(() => stream.return())]),
    ],
    [
      'unsubscribes',
      async (stream) => {
        const subscription = from(stream).subscribe();
        await sleep(15);
        subscription.unsubscribe();
      },
    ],
  ])('aborts and cleans up when its consumer %s', async (_name, consume) => {
    const [policy, cleanUp] = [guarded({ timeout: { attempt: '1s', idle: '1s', stream: '1m' } }), jest.fn()];
    const consumer = watch(
      consume(
        policy.execute(async function* ({ signal }) {
          try {
            for (;;) yield await sleep(10).then(() => 1);
          } finally {
            cleanUp(signal.aborted);
          }
        }),
      ),
    );
    await advance(50);
    expect([consumer.state, cleanUp.mock.calls, leftOver(policy)]).toEqual(['resolved', [[true]], [0, 0]]);
    expect(policy.snapshot().circuits[0].failures).toBe(0);
  });

  it('takes nothing if it is never read', async () => {
    const policy = guarded({ timeout: '1s' });
    await policy
      .execute(async function* () {
        yield 1;
      })
      .return();
    expect([leftOver(policy), policy.snapshot().circuits[0].calls]).toEqual([[0, 0], 0]);
  });

  it('as a probe succeeds at its first value', async () => {
    const policy = guarded({ circuitBreaker: { consecutiveFailures: 1, openFor: 10 } });
    await failureOf(policy.execute(() => Promise.reject(outage())));
    await advance(10);
    await policy
      .execute(async function* () {
        yield* [1, 2];
      })
      .next();
    expect(policy.breaker().state).toBe('closed');
  });

  it('is retried when failWhen rejects its first value, with its one slot', async () => {
    const policy = guarded({
      bulkhead: { maxConcurrent: 1 },
      idempotent: true,
      retry: { delay: 1 },
      failWhen: (value) => value === 1,
    });
    const read = watch(
      readAll(
        policy.execute(async function* ({ attempt }) {
          yield* [attempt, 'end'];
        }),
      ),
    );
    await advance(10);
    expect([read.value, leftOver(policy)]).toEqual([
      [2, 'end'],
      [0, 0],
    ]);
  });
});

class Streams {
  @CircuitBreaker()
  @Bulkhead({ maxConcurrent: 2 })
  @Timeout({ idle: 100, stream: 1_000 })
  observable(source): Observable<unknown> {
    return source;
  }
  @CircuitBreaker()
  @Bulkhead({ maxConcurrent: 2 })
  @Timeout({ idle: 100, stream: 1_000 })
  async *generator(source) {
    yield* source;
  }
}

describe.each(['observable', 'generator'])('a stream that is an %s', (kind) => {
  const SOURCES = {
    observable: {
      stalls: () => concat(of(1), NEVER),
      breaks: () => concat(of(1), from(sleep(5)), throwError(outage)),
      lasts: () =>
        new Observable((subscriber) => {
          const timer = setInterval(() => subscriber.next(1), 90);
          return () => clearInterval(timer);
        }),
    },
    generator: {
      async *stalls() {
        yield 1;
        await hang();
      },
      async *breaks() {
        yield 1;
        throw outage();
      },
      async *lasts() {
        for (;;) yield await sleep(90);
      },
    },
  }[kind];

  async function start() {
    const { app, resilience } = await startContext({ providers: [Streams] });
    const stateOf = (part) => resilience.snapshot()[part].find(({ name }) => name.endsWith(kind));
    return {
      read: (source) => watch(from(app.get(Streams)[kind](source())).forEach(() => undefined)),
      stateOf,
    };
  }

  it.each([
    ['stalls', 100, 'gave no value for 100 ms'],
    ['lasts', 1_000, 'did not end within 1000 ms'],
  ])('that %s is ended after %i ms, and frees its slot', async (source, ms, message) => {
    const { read, stateOf } = await start();
    const reads = [read(SOURCES[source]), read(SOURCES[source])];
    await advance(ms - 1);
    expect(stateOf('bulkheads').running).toBe(2);
    await advance(1);
    expect(reads.map(({ error }) => error.message)).toEqual(
      reads.map(() => expect.stringContaining(message)),
    );
    expect([stateOf('bulkheads').running, stateOf('circuits').failures]).toEqual([0, 2]);
  });

  it('opens the circuit when it breaks midway ten times', async () => {
    const { read, stateOf } = await start();
    for (let count = 0; count < 10; count++) await advance(read(SOURCES.breaks) && 10);
    expect(stateOf('circuits').state).toBe('open');
  });
});

it.each([
  ['@Hedge', Hedge({ idempotent: true })],
  ['@Coalesce', Coalesce({ key: () => 'all' })],
])('%s refuses a stream at start-up', async (name, Decorator) => {
  class Client {
    @Decorator async *tokens() {
      yield 1;
    }
  }
  await expect(startContext({ providers: [Client] })).rejects.toThrow(
    `${name} on Client.tokens: it cannot guard a stream`,
  );
});

it('warns once of a promise that resolves to a stream', async () => {
  const warnings = [];
  const policy = createPolicy({ logger: { warn: (text) => warnings.push(text) } });
  for (let count = 0; count < 2; count++) await policy.execute(async () => new ReadableStream());
  expect(warnings).toEqual([expect.stringContaining('yield* await')]);
});
