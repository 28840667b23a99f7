import { beforeEach, describe, expect, it, jest } from '@jest/globals';
import {
  advance,
  gate,
  hang,
  outage,
  quiet,
  sleep,
  useFakeClock,
  watch,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { FailureLog } from '../../../../errors/src/failure/failure-log.js';
import { runInScope } from '../../context/scope.js';
import {
  CircuitOpenException,
  createPolicy,
  currentCall,
  definePolicy,
  TimeoutException,
} from 'nestjs-breakwater/core';

useFakeClock();

const policy = (options) => createPolicy({ idempotent: true, logger: quiet, ...options });
const DAY = 86_400_000;

describe('a timeout', () => {
  it('fails the call at once and aborts the signal, though the work ignores it', async () => {
    let signal;
    const call = watch(policy({ timeout: '2s' }).execute((current) => ((signal = current.signal), hang())));
    await advance(1_999);
    expect([call.state, signal.aborted]).toEqual(['pending', false]);
    await advance(1);
    expect(call.error).toBeInstanceOf(TimeoutException);
    expect(signal.reason).toBe(call.error);
  });

  it('shows as aborted to work that reads its signal late', async () => {
    let aborted;
    watch(
      policy({ timeout: 10 }).execute(() => sleep(20).then(() => (aborted = currentCall().signal.aborted))),
    );
    await advance(20);
    expect(aborted).toBe(true);
  });

  it('gives the second attempt a fresh signal', async () => {
    const signals = [];
    const work = ({ signal, attempt }) => (signals.push(signal) && attempt === 1 ? hang() : 'ok');
    const call = watch(policy({ timeout: 100, retry: { delay: 0 } }).execute(work));
    await advance(110);
    expect(call.value).toBe('ok');
    expect(signals.map((signal) => signal.aborted)).toEqual([true, false]);
  });

  it('with a total of 150 ms and 100 ms an attempt, makes two calls and fails at 150 ms', async () => {
    const remaining = [];
    const work = ({ remainingMs }) => remaining.push(remainingMs) && hang();
    const call = watch(policy({ timeout: { attempt: 100, total: 150 }, retry: { delay: 0 } }).execute(work));
    await advance(149);
    expect(call.state).toBe('pending');
    await advance(1);
    expect(call.error).toBeInstanceOf(TimeoutException);
    expect(remaining).toEqual([100, expect.closeTo(50, -1)]);
    expect(jest.getTimerCount()).toBe(0);
  });

  it('counts time in a queue towards the total, and says that nothing was sent', async () => {
    const guarded = policy({ timeout: { total: 100 }, bulkhead: { maxConcurrent: 1, maxQueue: 1 } });
    watch(guarded.execute(hang));
    const work = jest.fn();
    const call = watch(guarded.execute(work));
    await advance(100);
    expect(call.error).toMatchObject({ code: 'TIMEOUT', delivery: 'not-sent' });
    expect(work).not.toHaveBeenCalled();
  });

  it('lets a fallback answer after the total', async () => {
    const call = watch(
      policy({ timeout: { total: 100 }, fallback: () => sleep(50).then(() => 'late') }).execute(hang),
    );
    await advance(150);
    expect(call.value).toBe('late');
  });

  it.each([{ retry: { maxAttempts: 1 } }, { circuitBreaker: {} }])(
    'is 30 s under %j while a client waits, and says how to change that',
    async (options) => {
      const scope = { request: { id: 'r-1', isAwaited: true }, failures: new FailureLog() };
      const call = watch(runInScope(scope, () => policy(options).execute(hang)));
      await advance(30_000);
      expect(call.error.message).toMatch(/30000 ms.*@Timeout/);
    },
  );

  it('is absent with no client, where a long attempt is one warning', async () => {
    const logger = { warn: jest.fn() };
    const job = policy({ retry: {}, logger });
    const calls = [1, 2].map(() =>
      watch(job.execute(({ remainingMs }) => sleep(35_000).then(() => remainingMs))),
    );
    await advance(35_000);
    expect(calls.map(({ value }) => value)).toEqual([Infinity, Infinity]);
    expect(logger.warn.mock.calls).toEqual([[expect.stringContaining('has run for 30 s')]]);
  });

  it('is 30 s with no client if it was asked for', async () => {
    const call = watch(policy({ retry: { maxAttempts: 1 }, timeout: {} }).execute(hang));
    await advance(30_000);
    expect(call.error).toBeInstanceOf(TimeoutException);
  });

  it.each([{ retry: {}, timeout: false }, { bulkhead: {} }])('is absent under %j', (options) => {
    watch(policy(options).execute(hang));
    expect(jest.getTimerCount()).toBe(0);
  });

  it('does not reach a guarded call from a timer that fires after the attempt ended', async () => {
    const work = gate();
    let later;
    watch(
      policy({ timeout: 50 }).execute(() => {
        setTimeout(() => (later = watch(policy({}).execute(({ signal }) => signal.aborted))), 100);
        return work.promise;
      }),
    );
    await advance(60);
    work.open();
    await advance(40);
    expect(later).toEqual({ state: 'resolved', value: false });
  });
});

describe('a 30-day duration', () => {
  it.each([
    ['attempt', { timeout: '30d' }, hang],
    ['total', { timeout: { total: '30d' } }, hang],
    ['delay', { retry: { delay: '30d', jitter: 0, maxAttempts: 2 } }, () => Promise.reject(outage())],
    ['maxWait', { bulkhead: { maxConcurrent: 1, maxQueue: 1, maxWait: '30d' } }, hang],
  ])('as %s ends after 30 days', async (_, options, work) => {
    const guarded = policy(options);
    watch(guarded.execute(work));
    const call = watch(guarded.execute(work));
    await advance(30 * DAY - 1);
    expect(call.state).toBe('pending');
    await advance(1);
    expect(call.state).toBe('rejected');
  });

  it('as openFor ends after 30 days', async () => {
    const guarded = policy({ circuitBreaker: { consecutiveFailures: 1, openFor: '30d' } });
    watch(guarded.execute(() => Promise.reject(outage())));
    await advance(30 * DAY - 1);
    await expect(guarded.execute(() => 'ok')).rejects.toBeInstanceOf(CircuitOpenException);
    await advance(1);
    await expect(guarded.execute(() => 'ok')).resolves.toBe('ok');
  });
});

describe('on the real clock, where a timer is put off', () => {
  beforeEach(() => void jest.useRealTimers());
  const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;

  it('a method that answers at once has none, and one that waits has', async () => {
    const [policy, before] = [createPolicy({ timeout: '1m' }), timers()];
    const quick = policy.execute(async () => 1);
    expect([timers(), await quick]).toEqual([before, 1]);
    expect(await policy.execute(() => new Promise(setImmediate).then(timers))).toBe(before + 1);
  });

  it('the limit also holds for a policy inside it that never runs the method', async () => {
    const stalling = definePolicy({ name: 'stalling', inside: 'timeout', create: () => hang });
    const policy = createPolicy({ timeout: 10, use: [stalling()] });
    await expect(policy.execute(() => 1)).rejects.toMatchObject({ code: 'TIMEOUT' });
  });
});
