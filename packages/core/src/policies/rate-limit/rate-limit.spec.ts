import { describe, expect, it, jest } from '@jest/globals';
import fc from 'fast-check';
import {
  advance,
  failureOf,
  hang,
  quiet,
  useFakeClock,
  watch,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { createPolicy, RateLimitedException } from 'nestjs-breakwater/core';
import { LocalLimit } from './local-limit.js';
import { rateOf } from './rate-limit.options.js';

useFakeClock();

const paced = (rateLimit, others = {}) => createPolicy({ rateLimit, logger: quiet, ...others });

function local(options) {
  const [limit, rate] = [new LocalLimit(), rateOf(options, 'test')];
  return { take: (key, cost = 1) => limit.take(key, { rate, cost }, 0), keys: () => limit.keys };
}

describe.each(['sliding-window', 'token-bucket'])('a %s', (algorithm) => {
  it('at one per 100 ms with maxWait 250 ms starts calls at 0, 100 and 200 ms, and refuses the fourth at once', async () => {
    const [policy, start, starts] = [
      paced({ algorithm, limit: 1, per: 100, maxWait: 250 }),
      performance.now(),
      [],
    ];
    const calls = [1, 2, 3, 4].map(() => watch(policy.execute(() => starts.push(performance.now() - start))));
    await advance();
    expect(calls[3].error).toBeInstanceOf(RateLimitedException);
    expect(calls[3].error).toMatchObject({ status: 503, code: 'SERVICE_BUSY', retryAfterMs: 300 });
    await advance(1_000);
    expect(starts).toEqual([0, 100, 200]);
  });

  it('lets a client that keeps calling back in when the window has moved, with no timer', async () => {
    const [limit, admittedAt] = [local({ algorithm, limit: 1, per: 1_000 }), []];
    for (let elapsed = 0; elapsed <= 2_000; elapsed += 50) {
      if (limit.take('a').granted) admittedAt.push(elapsed);
      expect(jest.getTimerCount()).toBe(0);
      await advance(50);
    }
    expect(admittedAt).toEqual([0, 1_000, 2_000]);
  });

  it.each([1, 5])(
    'with a limit of %i keeps refusing a key through a million others, in bounded memory',
    (allowed) => {
      const limit = local({ algorithm, limit: allowed, per: 60_000 });
      while (limit.take('greedy').granted);
      let most = 0;
      for (let key = 0; key < 1_000_000; key++) most = Math.max(most, limit.take(`k${key}`) && limit.keys());
      expect([most, limit.take('greedy').granted]).toEqual([100_000, false]);
    },
  );

  it('forgets idle keys', async () => {
    const limit = local({ algorithm, limit: 2, per: 1_000 });
    for (let key = 0; key < 100; key++) limit.take(`k${key}`);
    await advance(1_000);
    limit.take('new');
    expect(limit.keys()).toBe(1);
  });

  it('never runs a waiter that aborted, and waits no longer than the deadline', async () => {
    const [policy, work, leaver] = [
      paced({ algorithm, limit: 1, per: 100, maxWait: '1m' }, { timeout: { total: 150 } }),
      jest.fn(),
      new AbortController(),
    ];
    const calls = [{}, leaver, {}].map((options) => watch(policy.execute(work, options)));
    await advance();
    leaver.abort();
    await advance(1_000);
    expect(calls.map(({ error }) => error?.name)).toEqual([undefined, 'AbortError', 'RateLimitedException']);
    expect(work).toHaveBeenCalledTimes(1);
  });

  it('keeps its rate when callers come three times as fast, and leave after 500 ms', async () => {
    const [policy, work] = [paced({ algorithm, limit: 10, per: '1s', maxWait: '2s' }), jest.fn()];
    for (let caller = 0; caller < 300; caller++) {
      const leaver = new AbortController();
      setTimeout(() => leaver.abort(), 500);
      watch(policy.execute(work, leaver));
      await advance(1_000 / 30);
    }
    expect(work.mock.calls.length).toBeGreaterThanOrEqual(100);
    expect(work.mock.calls.length).toBeLessThanOrEqual(110);
    await advance(500);
    expect(jest.getTimerCount()).toBe(0);
  });

  it("meters by cost, gives each tenant its plan's limit, and skips the exempt", async () => {
    const policy = paced({
      algorithm,
      per: '1m',
      key: ({ tenant }) => tenant,
      limit: ({ tenant }) => (tenant === 'pro' ? 1_000 : 100),
      cost: ({ tokens }) => tokens,
      skip: ({ tenant }) => tenant === 'staff',
    });
    const send = (tenant, tokens) =>
      policy.execute(() => 200, { args: [{ tenant, tokens }] }).catch(({ status }) => status);
    const calls = [
      ['free', 60],
      ['free', 60],
      ['free', 40],
      ['pro', 900],
      ['staff', 1e9],
      ['new', 101],
      ['new', -1],
    ];
    const statuses = [];
    for (const [tenant, tokens] of calls) statuses.push(await send(tenant, tokens));
    expect(statuses).toEqual([200, 503, 200, 200, 200, 429, 500]);
  });

  it('lets no cheap call overtake a costly one that waits', async () => {
    const [policy, order] = [
      paced({ algorithm, limit: 10, per: 100, maxWait: '1s', cost: (cost) => cost }),
      [],
    ];
    for (const cost of [5, 10, 1]) {
      watch(policy.execute(() => order.push(cost), { args: [cost] }));
      await advance();
    }
    await advance(1_000);
    expect(order).toEqual([5, 10, 1]);
  });

  it('does not charge for a call that a bulkhead refused', async () => {
    const policy = paced({ algorithm, limit: 2, per: '1m' }, { bulkhead: { maxConcurrent: 1 } });
    watch(policy.execute(hang));
    for (let count = 0; count < 3; count++)
      expect((await failureOf(policy.execute(hang))).name).toBe('BulkheadFullException');
  });
});

const arrivals = fc.array(
  fc.record({ gap: fc.oneof(fc.constant(0), fc.nat(120)), cost: fc.constantFrom(1, 1, 3) }),
  { minLength: 30, maxLength: 100 },
);

function startsOf(options, calls, onRefusal = () => undefined) {
  const [limit, starts] = [local(options), []];
  for (const { gap, cost: wanted } of calls) {
    jest.advanceTimersByTime(gap);
    const cost = Math.min(wanted, options.burst ?? options.limit);
    const { granted, waitMs } = limit.take('a', cost);
    if (granted) starts.push(...Array(cost).fill(performance.now()));
    else onRefusal(starts, cost, waitMs);
  }
  return starts;
}

it('a sliding window never admits more than its limit in any span, and refuses only when it is full', () => {
  const property = fc.property(fc.integer({ min: 1, max: 6 }), arrivals, (limit, calls) => {
    const starts = startsOf({ limit, per: 100 }, calls, (earlier, cost, waitMs) => {
      const fitsAfter = (ms) =>
        earlier.filter((start) => start > performance.now() + ms - 100).length + cost <= limit;
      expect([fitsAfter(waitMs - 1), fitsAfter(waitMs)]).toEqual([false, true]);
    });
    expect(starts.filter((start, index) => starts[index + limit] - start < 100)).toEqual([]);
  });
  fc.assert(property, { seed: 7, numRuns: 200 });
});

it('a token bucket never admits more than its burst plus its refill', () => {
  const property = fc.property(
    fc.integer({ min: 1, max: 6 }),
    fc.integer({ min: 1, max: 6 }),
    arrivals,
    (limit, burst, calls) => {
      const starts = startsOf({ algorithm: 'token-bucket', limit, burst, per: 100 }, calls);
      const excess = starts.flatMap((from, first) =>
        starts.slice(first).map((to, count) => count + 1 - burst - ((to - from) * limit) / 100),
      );
      expect(Math.max(...excess)).toBeLessThan(1e-6);
      expect(starts.length).toBeGreaterThanOrEqual(burst);
    },
  );
  fc.assert(property, { seed: 8, numRuns: 200 });
});
