import { beforeEach, expect, it, jest } from '@jest/globals';
import {
  concat,
  firstValueFrom,
  from,
  interval,
  lastValueFrom,
  map,
  NEVER,
  Observable,
  of,
  range,
  take,
  throwError,
  toArray,
} from 'rxjs';
import { advance, failureOf, outage, useFakeClock, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import {
  Bulkhead,
  CircuitBreaker,
  CircuitOpenException,
  currentCall,
  Fallback,
  Retry,
  Timeout,
  TimeoutException,
} from '../../../module/src/index.js';

class Feed {
  @Retry({ idempotent: true, delay: 10, jitter: 0 })
  @CircuitBreaker({ name: 'feed' })
  @Bulkhead()
  @Timeout(100)
  open(source): Observable<unknown> {
    return source(currentCall());
  }

  @Fallback((_error, _source, substitute) => substitute)
  @Fallback({ value: 'last' })
  withFallback(source, _substitute): Observable<unknown> {
    return source;
  }

  @CircuitBreaker({ name: 'feed' }) inferred(result) {
    return result;
  }

  @CircuitBreaker({ name: 'feed' }) neverRun(result) {
    return result;
  }
}

let feed, resilience;
beforeEach(async () => {
  const context = await startContext({ providers: [Feed] });
  [feed, resilience] = [context.app.get(Feed), context.resilience];
});
useFakeClock();

const all = (stream) => lastValueFrom(stream.pipe(toArray()));
const slotsInUse = () => resilience.snapshot().bulkheads[0].running;

it('runs the method three times when it fails twice before its first value', async () => {
  const source = jest.fn(({ attempt }) => (attempt < 3 ? throwError(outage) : of(1, 2, 3)));
  const stream = feed.open(source);
  expect(source).not.toHaveBeenCalled();
  const result = watch(all(stream));
  await advance(30);
  expect(result.value).toEqual([1, 2, 3]);
  expect([source.mock.calls.length, slotsInUse(), jest.getTimerCount()]).toEqual([3, 0, 0]);
});

it('neither retries nor falls back after the first value', async () => {
  const broken = concat(of(1), throwError(outage));
  const source = jest.fn(() => broken);
  for (const stream of [feed.open(source), feed.withFallback(broken, 'substitute')]) {
    const seen = [];
    stream.subscribe({ next: (value) => seen.push(value), error: ({ code }) => seen.push(code) });
    await advance(1_000);
    expect(seen).toEqual([1, 'DOWN']);
  }
  expect([source.mock.calls.length, slotsInUse()]).toEqual([1, 0]);
});

it('is not timed after its first value, and holds its slot until it ends', async () => {
  const result = watch(all(feed.open(() => interval(60).pipe(take(5)))));
  await advance(299);
  expect(slotsInUse()).toBe(1);
  await advance(1);
  expect([result.value, slotsInUse()]).toEqual([[0, 1, 2, 3, 4], 0]);
});

it('unsubscribes from an attempt that times out', async () => {
  const teardown = jest.fn();
  const result = watch(all(feed.open(() => new Observable(() => teardown))));
  await advance(330);
  expect(result.error).toBeInstanceOf(TimeoutException);
  expect([teardown.mock.calls.length, slotsInUse()]).toEqual([3, 0]);
});

it.each([
  ['before', NEVER],
  ['after', concat(of(1), NEVER)],
])('aborts when the subscriber leaves %s the first value', async (_, source) => {
  const signals = [];
  const subscription = feed.open(({ signal }) => signals.push(signal) && source).subscribe();
  await advance(10);
  subscription.unsubscribe();
  await advance(1_000);
  expect(signals.map(({ aborted }) => aborted)).toEqual([true]);
  expect([slotsInUse(), jest.getTimerCount()]).toEqual([0, 0]);
});

it('leaves the signal alone when the only value is taken with firstValueFrom', async () => {
  const signal = await firstValueFrom(feed.open((current) => from(Promise.resolve(current.signal))));
  expect(signal.aborted).toBe(false);
  expect(resilience.snapshot().circuits[0].calls).toBe(1);
});

it('stops an endless synchronous source, and completes an empty one', async () => {
  expect(await all(feed.open(() => range(0, Infinity)).pipe(take(3)))).toEqual([0, 1, 2]);
  expect(await all(feed.open(() => of()))).toEqual([]);
  expect(slotsInUse()).toBe(0);
});

it("runs the subscriber's code outside the attempt", async () => {
  let attemptsKey;
  const source = ({ idempotencyKey }) => (attemptsKey = idempotencyKey) && concat(of(1, 2), NEVER);
  const keys = await all(
    feed.open(source).pipe(
      map(() => currentCall().idempotencyKey),
      take(2),
    ),
  );
  expect(keys).toHaveLength(2);
  expect(keys).not.toContain(attemptsKey);
});

it('gives an Observable even when the circuit is open', async () => {
  resilience.breaker('feed').forceOpen();
  const stream = feed.open(() => of(1));
  expect(stream).toBeInstanceOf(Observable);
  expect(await failureOf(all(stream))).toBeInstanceOf(CircuitOpenException);
});

it.each([
  ['a value', ['a'], [['a']]],
  ['a promise', Promise.resolve('a'), ['a']],
  ['an Observable', of('a', 'b'), ['a', 'b']],
  ['the next fallback, after an Observable that fails', throwError(outage), ['last']],
])('falls back to %s', async (_, substitute, expected) => {
  expect(await all(feed.withFallback(throwError(outage), substitute))).toEqual(expected);
});

it('takes an inferred return type for a promise, and names the fix for an Observable', async () => {
  expect(await feed.inferred(Promise.resolve(1))).toBe(1);
  expect(() => feed.inferred(of(1))).toThrow(/Feed.inferred returns an Observable.*declare the return type/);
  resilience.breaker('feed').forceOpen();
  expect(() => feed.neverRun(of(1)).subscribe()).toThrow(/declare the return type/);
});
