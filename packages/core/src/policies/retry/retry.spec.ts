import { getEventListeners } from 'node:events';
import { describe, expect, it, jest } from '@jest/globals';
import fc from 'fast-check';
import {
  advance,
  failureOf,
  hang,
  outage,
  quiet,
  refused,
  useFakeClock,
  watch,
} from '../../../../../libs/test-kit/src/fixtures.js';
import {
  BusinessException,
  classify,
  createPolicy,
  failureContext,
  ProgrammingException,
  SystemException,
  TimeoutException,
  UpstreamException,
} from 'nestjs-breakwater/core';
import { waitAfter } from './backoff.js';
import { retrySettings } from './retry.options.js';

useFakeClock();

const idempotent = (retry, others = {}) =>
  createPolicy({ idempotent: true, retry, logger: quiet, ...others });
const failing = (makeError = outage) => jest.fn(() => Promise.reject(makeError()));
const answered =
  (status, headers = {}) =>
  () =>
    UpstreamException.fromResponse(new Response(null, { status, headers }));

async function startTimes(policy, makeError = outage) {
  const start = performance.now();
  const times = [];
  watch(
    policy.execute(() => {
      times.push(performance.now() - start);
      throw makeError();
    }),
  );
  await advance(120_000);
  return times;
}

describe('backoff', () => {
  it.each([
    [{}, [0, 200, 600]],
    [{ maxAttempts: 4, multiplier: 3, delay: 100 }, [0, 100, 400, 1_300]],
    [{ backoff: 'fixed', delay: '1s' }, [0, 1_000, 2_000]],
    [{ backoff: 'incremental', maxAttempts: 4, delay: 100, increment: 50 }, [0, 100, 250, 450]],
    [{ backoff: 'incremental', delay: 100 }, [0, 100, 300]],
    [{ backoff: (attempt) => `${attempt}s` }, [0, 1_000, 3_000]],
    [{ maxAttempts: 4, delay: 400, maxDelay: 500 }, [0, 400, 900, 1_400]],
    [{ delay: '30s' }, [0, 30_000, 60_000]],
  ])('with %o starts attempts at %j', async (options, expected) => {
    expect(await startTimes(idempotent({ jitter: 0, ...options }))).toEqual(expected);
  });

  it('spreads a wait over ±50% by default', () => {
    const settings = retrySettings({}, 'test');
    const waits = Array.from({ length: 2_000 }, () => waitAfter(1, null, classify(outage()), settings));
    expect(Math.min(...waits)).toBeGreaterThanOrEqual(100);
    expect(Math.min(...waits)).toBeLessThan(120);
    expect(Math.max(...waits)).toBeGreaterThan(280);
    expect(Math.max(...waits)).toBeLessThanOrEqual(300);
  });

  it('is finite and at most maxDelay at attempt 3,000, or any other', () => {
    const options = fc.record({
      backoff: fc.constantFrom('fixed', 'exponential', 'incremental'),
      delay: fc.nat(5_000),
      maxDelay: fc.nat(20_000),
      jitter: fc.constantFrom(0, 0.5, 1),
    });
    const property = fc.property(
      options,
      fc.oneof(fc.constant(3_000), fc.integer({ min: 1, max: 100 })),
      (given, attempt) => {
        const wait = waitAfter(attempt, null, classify(outage()), retrySettings(given, 'test'));
        expect(wait).toBeGreaterThanOrEqual(0);
        expect(wait).toBeLessThanOrEqual(given.maxDelay);
      },
    );
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('names a backoff function that returns nonsense', async () => {
    const error = await failureOf(idempotent({ backoff: () => 'soon' }).execute(failing()));
    expect(error.message).toMatch(/backoff returned 'soon'/);
  });

  it.each([
    ['waits for Retry-After', answered(503, { 'retry-after': '2' }), [0, 2_000, 4_000]],
    ['waits a second after a bare 429', answered(429), [0, 1_000, 2_000]],
    ['does not start a wait that exceeds maxDelay', answered(429, { 'retry-after': '11' }), [0]],
  ])('%s', async (_, makeError, expected) => {
    expect(await startTimes(idempotent({ jitter: 0 }), makeError)).toEqual(expected);
  });
});

describe('what is retried', () => {
  class Flaky extends Error {}
  const withMethod = (method) => () =>
    Object.assign(new Error('reset'), { code: 'ECONNRESET', config: { method } });

  it.each([
    ['a refused connection', {}, refused, 3],
    ['a failure that may have happened', {}, outage, 1],
    ['a reset GET', {}, withMethod('get'), 3],
    ['a reset PUT', {}, withMethod('put'), 1],
    ['a reset POST', {}, withMethod('post'), 1],
    ['a reset POST that retryOn asks for', { retryOn: () => true }, withMethod('post'), 1],
    [
      'what the author calls retryable',
      {},
      () => new SystemException('BUSY', 'busy', { retryable: true }),
      3,
    ],
  ])('in a method that is not idempotent, %s', async (_, retry, makeError, runs) => {
    expect(await startTimes(createPolicy({ retry, logger: quiet }), makeError)).toHaveLength(runs);
  });

  it.each([
    ['a business failure', {}, () => new BusinessException('NO', 'no'), 1],
    ['a bug', {}, () => new TypeError('x'), 1],
    ['an unknown error', {}, () => new Flaky(), 1],
    ['a class in retryOn', { retryOn: [Flaky] }, () => new Flaky(), 3],
    ['a lone class as retryOn', { retryOn: Flaky }, () => new Flaky(), 3],
    ['a transient failure beside a retryOn list', { retryOn: [Flaky] }, outage, 3],
    ['what a retryOn predicate refuses', { retryOn: () => false }, outage, 1],
    ['what a retryOn predicate leaves alone', { retryOn: () => undefined }, outage, 3],
    ['a class in ignore', { retryOn: () => true, ignore: [SystemException] }, outage, 1],
  ])('in an idempotent method, %s', async (_, retry, makeError, runs) => {
    expect(await startTimes(idempotent(retry), makeError)).toHaveLength(runs);
  });

  it.each([
    ['is async', async () => true, /retryOn returned a promise/],
    ['is async and rejects', () => Promise.reject(new Error('late')), /retryOn returned a promise/],
    ['throws', (error) => error.response.status === 503, /retryOn threw TypeError/],
  ])('gives a clear error when retryOn %s', async (_, retryOn, message) => {
    const work = failing();
    const error = await failureOf(idempotent({ retryOn }).execute(work));
    expect(error).toBeInstanceOf(ProgrammingException);
    expect(error.message).toMatch(message);
    expect(error.cause.code).toBe('DOWN');
    expect(work).toHaveBeenCalledTimes(1);
  });

  it.each([
    [outage, '@Retry({ maxAttempts: 5, idempotent: true })'],
    [() => new Flaky('password'), '@Retry({ maxAttempts: 5, retryOn: [Flaky] })'],
  ])(
    'warns once of a withheld retry, with the decorator that would make it',
    async (makeError, decorator) => {
      const logger = { warn: jest.fn() };
      const policy = createPolicy({ retry: { maxAttempts: 5 }, logger });
      await failureOf(policy.execute(failing(makeError)));
      await failureOf(policy.execute(failing(makeError)));
      expect(logger.warn.mock.calls).toEqual([[expect.stringContaining(decorator)]]);
      expect(logger.warn.mock.calls[0][0]).not.toContain('password');
    },
  );

  it('throws the very error, and reports the worst delivery of the attempts', async () => {
    const errors = [outage(), refused(), Object.freeze(refused())];
    const call = watch(idempotent({}).execute(({ attempt }) => Promise.reject(errors[attempt - 1])));
    await advance(2_000);
    expect(call.error).toBe(errors[2]);
    expect(failureContext(call.error)).toMatchObject({ attempts: 3, delivery: 'unknown' });
  });

  it('keeps one idempotency key for a call, and gives the next call another', async () => {
    const keys = [];
    const policy = idempotent({});
    const work = ({ idempotencyKey }) => Promise.reject(keys.push(idempotencyKey) && outage());
    watch(policy.execute(work));
    await advance(2_000);
    watch(policy.execute(work));
    expect(keys).toHaveLength(4);
    expect(new Set(keys.slice(0, 3)).size).toBe(1);
    expect(keys[3]).not.toBe(keys[0]);
  });
});

describe('when the circuit opens between two attempts', () => {
  it('starts no wait if this failure opened it', async () => {
    const error = outage();
    const call = watch(
      idempotent({}, { circuitBreaker: { consecutiveFailures: 1 } }).execute(() => Promise.reject(error)),
    );
    await advance();
    expect(call.error).toBe(error);
  });

  it('stops waiting if another call opens it, and throws the last real failure', async () => {
    const policy = idempotent({ delay: '5s' }, { circuitBreaker: { consecutiveFailures: 2 } });
    const work = failing();
    const waiting = watch(policy.execute(work));
    await advance(100);
    watch(policy.execute(failing()));
    await advance();
    expect(waiting.error).toMatchObject({ code: 'DOWN' });
    expect(work).toHaveBeenCalledTimes(1);
  });

  it('throws the last real failure when a bulkhead refuses the next attempt', async () => {
    const policy = idempotent({}, { bulkhead: { maxConcurrent: 1 } });
    const waiting = watch(policy.execute(failing()));
    await advance();
    watch(policy.execute(hang));
    await advance(300);
    expect(waiting.error).toMatchObject({ code: 'DOWN' });
  });
});

describe('aborting', () => {
  it('rejects at once 10 ms into a 1 s wait, with no second call and no timer left', async () => {
    const controller = new AbortController();
    const work = failing();
    const call = watch(idempotent({ delay: '1s', jitter: 0 }).execute(work, { signal: controller.signal }));
    await advance(10);
    controller.abort();
    await advance();
    expect(call.error).toBe(controller.signal.reason);
    expect(jest.getTimerCount()).toBe(0);
    expect(getEventListeners(controller.signal, 'abort')).toEqual([]);
    expect(work).toHaveBeenCalledTimes(1);
  });

  it('never runs under a signal that has already aborted', async () => {
    const work = jest.fn();
    const error = await failureOf(idempotent({}).execute(work, { signal: AbortSignal.abort('stop') }));
    expect(error).toBe('stop');
    expect(work).not.toHaveBeenCalled();
  });

  it('neither retries nor falls back, whatever the reason looks like', async () => {
    const controller = new AbortController();
    const work = jest.fn(hang);
    const call = watch(
      idempotent({}, { fallback: { value: 1 } }).execute(work, { signal: controller.signal }),
    );
    controller.abort(new TimeoutException());
    await advance(5_000);
    expect(call.error).toBe(controller.signal.reason);
    expect(work).toHaveBeenCalledTimes(1);
  });
});
