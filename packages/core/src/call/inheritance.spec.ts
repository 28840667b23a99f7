import { describe, expect, it, jest } from '@jest/globals';
import {
  advance,
  hang,
  outage,
  quiet,
  refused,
  sleep,
  useFakeClock,
  watch,
} from '../../../../libs/test-kit/src/fixtures.js';
import {
  createPolicy,
  currentCall,
  detached,
  failureContext,
  TimeoutException,
} from 'nestjs-breakwater/core';

useFakeClock();

const policy = (options = {}) => createPolicy({ idempotent: true, logger: quiet, ...options });

describe('a nested call', () => {
  it("has its caller's deadline and signal, and then neither retries nor falls back", async () => {
    const [seen, fallback] = [[], jest.fn()];
    const inner = policy({ retry: {}, timeout: '10s', fallback });
    const call = watch(
      policy({ name: 'outer', timeout: 100 }).execute(() =>
        inner.execute((current) => seen.push([current.remainingMs, current.signal]) && hang()),
      ),
    );
    await advance(5_000);
    expect(call.error).toBeInstanceOf(TimeoutException);
    expect(failureContext(call.error).operation).toBe('outer');
    expect(seen).toEqual([[100, expect.objectContaining({ aborted: true })]]);
    expect(fallback).not.toHaveBeenCalled();
    expect(jest.getTimerCount()).toBe(0);
  });

  it('starts no wait that cannot fit', async () => {
    const call = watch(
      policy({ timeout: 500 }).execute(() =>
        policy({ retry: { delay: '1s', jitter: 0 } }).execute(() => Promise.reject(outage())),
      ),
    );
    await advance();
    expect(call.error).toMatchObject({ code: 'DOWN' });
  });

  it('does not start once its caller has timed out, unless it is detached', async () => {
    const [nested, cleanUp] = [
      jest.fn(),
      jest.fn(({ signal, remainingMs }) => [signal.aborted, remainingMs]),
    ];
    const work = () =>
      sleep(200).then(() =>
        Promise.allSettled([policy().execute(nested), detached(() => policy().execute(cleanUp))]),
      );
    watch(policy({ timeout: 100 }).execute(work));
    await advance(200);
    expect(nested).not.toHaveBeenCalled();
    expect(cleanUp).toHaveReturnedWith([false, Infinity]);
  });

  it("is free of the deadline once its caller's method has returned", async () => {
    let background;
    await policy({ timeout: { total: 100 } }).execute(() => {
      background = watch(policy().execute(() => sleep(300).then(() => currentCall().remainingMs)));
    });
    await advance(300);
    expect(background.value).toBe(Infinity);
  });

  it.each([
    [500, 0],
    [1_500, 1],
  ])('cut off after %i ms counts %i failures against its breaker', async (timeout, failures) => {
    const inner = policy({ circuitBreaker: {} });
    watch(policy({ timeout }).execute(() => inner.execute(hang)));
    await advance(timeout);
    expect(inner.snapshot().circuits[0].failures).toBe(failures);
  });

  it("has its own idempotency key, which is the same on each of its caller's attempts", async () => {
    const [keys, inner] = [[], policy()];
    const work = async ({ idempotencyKey }) => {
      const nestedKey = () => inner.execute((current) => current.idempotencyKey);
      keys.push([idempotencyKey, await nestedKey(), await nestedKey()]);
      throw outage();
    };
    watch(policy({ retry: {} }).execute(work));
    await advance(5_000);
    expect(new Set(keys[0]).size).toBe(3);
    expect(keys).toEqual([keys[0], keys[0], keys[0]]);
  });
});

it('does not count a detached call as a write', async () => {
  const work = jest.fn(() =>
    detached(() => createPolicy({}).execute(() => 'token')).then(() => Promise.reject(refused())),
  );
  watch(policy({ idempotent: false, retry: {} }).execute(work));
  await advance(5_000);
  expect(work).toHaveBeenCalledTimes(3);
});
