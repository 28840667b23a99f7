// How one call's failure, abort or state reaches another.
import { describe, expect, it, jest } from '@jest/globals';
import { ServiceUnavailableException } from '@nestjs/common';
import {
  advance,
  failureOf,
  hang,
  outage,
  quiet,
  refused,
  sleep,
  useFakeClock,
  watch,
} from '../../../../libs/test-kit/src/fixtures.js';
import { createPolicy } from 'nestjs-breakwater/core';

useFakeClock();

const policy = (options = {}) => createPolicy({ logger: quiet, ...options });
const retrying = (others = {}) => policy({ retry: {}, idempotent: true, ...others });

describe('an idempotent retry', () => {
  it.each([
    ['may not repeat', { retry: {} }],
    ['has one attempt', { retry: { maxAttempts: 1 }, idempotent: true }],
  ])('repeats a nested call that %s', async (_, options) => {
    const [inner, work] = [policy(options), jest.fn(() => Promise.reject(outage()))];
    watch(retrying().execute(() => inner.execute(work)));
    await advance(60_000);
    expect(work).toHaveBeenCalledTimes(3);
  });

  it('leaves a nested call alone that was retried before it became unsafe', async () => {
    const work = jest.fn(({ attempt }) => Promise.reject(attempt === 1 ? refused() : outage()));
    watch(retrying().execute(() => policy({ retry: {} }).execute(work)));
    await advance(60_000);
    expect(work).toHaveBeenCalledTimes(2);
  });

  it.each([
    ['a Nest exception', () => new ServiceUnavailableException()],
    ['one of ours', outage],
  ])('does not multiply when each of three layers throws %s with no cause', async (_, translate) => {
    const work = jest.fn(() => Promise.reject(outage()));
    const around = (inner) => () =>
      retrying().execute(() => inner().catch(() => sleep(5).then(() => Promise.reject(translate()))));
    watch(around(around(() => retrying().execute(work)))());
    await advance(60_000);
    expect(work).toHaveBeenCalledTimes(3);
  });

  it("still retries a client's own error after an optional nested call gave up", async () => {
    const work = jest.fn(async () => {
      await retrying()
        .execute(() => Promise.reject(outage()))
        .catch(() => undefined);
      throw refused();
    });
    watch(retrying().execute(work));
    await advance(60_000);
    expect(work).toHaveBeenCalledTimes(3);
  });
});

describe('calls nested under one circuit', () => {
  it('open it though their caller catches each failure, and the rest are refused', async () => {
    const [shared, work, codes] = [
      policy({ circuitBreaker: {} }),
      jest.fn(() => Promise.reject(outage())),
      [],
    ];
    await shared.execute(async () => {
      for (let item = 0; item < 1_000; item++) codes.push((await failureOf(shared.execute(work))).code);
    });
    expect(work).toHaveBeenCalledTimes(10);
    expect([codes.at(-1), shared.snapshot().circuits[0].state]).toEqual(['CIRCUIT_OPEN', 'open']);
  });

  it.each([
    [
      'a failure that is passed on',
      (nested) => nested(() => Promise.reject(outage())),
      { calls: 1, failures: 1 },
    ],
    ['a timeout', (nested) => nested(hang), { calls: 1, failures: 1 }],
    [
      "the caller's own failure",
      (nested) => nested(() => 1).then(() => Promise.reject(refused())),
      { calls: 2, failures: 1 },
    ],
  ])('count %s once', async (_, work, expected) => {
    const shared = policy({ circuitBreaker: {}, timeout: '2s' });
    watch(shared.execute(() => work(shared.execute)));
    await advance(5_000);
    expect(shared.snapshot().circuits[0]).toMatchObject(expected);
  });
});

describe('a key in createPolicy', () => {
  it.each([
    ['circuitBreaker', { circuitBreaker: { key: (host) => host } }],
    ['rateLimit', { rateLimit: { limit: 1, per: '1m', key: (host) => host } }],
    ['stale', { fallback: { stale: { key: (host) => host } } }],
  ])('of a %s is refused without args', async (_, options) => {
    const work = jest.fn();
    await expect(policy(options).execute(work)).rejects.toThrow(
      'pass them as in execute(fn, { args: [id] })',
    );
    expect(work).not.toHaveBeenCalled();
  });

  it('gets the args', async () => {
    const hosts = policy({ fallback: { stale: { key: (host) => host } } });
    for (const host of ['a', 'b']) await hosts.execute(() => `from ${host}`, { args: [host] });
    expect(await hosts.execute(() => Promise.reject(outage()), { args: ['a'] })).toBe('from a');
  });
});

it('ends at once when the caller aborts during a fallback', async () => {
  const caller = new AbortController();
  const call = watch(
    policy({ fallback: () => sleep(2_000) }).execute(() => Promise.reject(outage()), caller),
  );
  await advance(100);
  caller.abort('stop');
  await advance();
  expect(call).toEqual({ state: 'rejected', error: 'stop' });
});

describe.each([
  ['times out', (work) => policy({ timeout: 100 }).execute(work)],
  [
    'is cancelled',
    (work) => {
      const caller = new AbortController();
      setTimeout(() => caller.abort(), 100);
      return policy().execute(work, caller);
    },
  ],
])('when two calls await one nested call, and the one that began it %s', (_, begin) => {
  async function share(idempotent) {
    let [pending, runs] = [undefined, 0];
    const load = () =>
      (pending ??= policy({ idempotent })
        .execute(() => sleep(150).then(() => `run ${++runs}`))
        .finally(() => (pending = undefined)));
    // To wait for another's call is a gap, so only an idempotent method is repeated.
    const other = policy({ retry: {}, circuitBreaker: {}, idempotent });
    const calls = [watch(begin(load)), watch(other.execute(load))];
    await advance(5_000);
    return { states: calls.map(({ state }) => state), runs, failures: other.snapshot().circuits[0].failures };
  }

  it('the other retries, and blames no dependency', async () => {
    expect(await share(true)).toEqual({ states: ['rejected', 'resolved'], runs: 2, failures: 0 });
  });

  it('the other does not repeat what may have been done', async () => {
    expect(await share(false)).toEqual({ states: ['rejected', 'rejected'], runs: 1, failures: 0 });
  });
});
