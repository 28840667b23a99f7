import { expect, it, jest } from '@jest/globals';
import fc from 'fast-check';
import {
  advance,
  failureOf,
  gate,
  hang,
  outage,
  quiet,
  sleep,
  useFakeClock,
  watch,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { BulkheadFullException, createPolicy } from 'nestjs-breakwater/core';

useFakeClock();

const bulkhead = (options, others = {}) =>
  createPolicy({ bulkhead: options, idempotent: true, logger: quiet, ...others });
const usage = (policy) => policy.snapshot().bulkheads[0];

it('refuses the call beyond a limit that was chosen', async () => {
  const policy = bulkhead({ maxConcurrent: 30 });
  for (let count = 0; count < 30; count++) watch(policy.execute(hang));
  expect(await failureOf(policy.execute(hang))).toBeInstanceOf(BulkheadFullException);
  expect(usage(policy)).toMatchObject({ running: 30, queued: 0 });
});

it('never runs more than its cap, though timed-out work carries on', async () => {
  const policy = bulkhead({ maxConcurrent: 10 }, { timeout: 20 });
  let [running, most] = [0, 0];
  const work = async () => {
    most = Math.max(most, ++running);
    await sleep(300);
    running -= 1;
  };
  for (let count = 0; count < 200; count++) {
    watch(policy.execute(work));
    await advance(5);
  }
  expect(most).toBe(10);
});

it('never runs a waiter that aborted, and keeps the order of those behind it', async () => {
  const policy = bulkhead({ maxConcurrent: 1, maxQueue: 3 });
  const [first, leaver, ran] = [gate(), new AbortController(), []];
  watch(policy.execute(() => first.promise));
  for (const name of ['a', 'b', 'c']) watch(policy.execute(() => ran.push(name), name === 'b' ? leaver : {}));
  leaver.abort();
  watch(policy.execute(() => ran.push('d')));
  first.open();
  await advance();
  expect(ran).toEqual(['a', 'c', 'd']);
});

it('refuses a waiter after maxWait', async () => {
  const policy = bulkhead({ maxConcurrent: 1, maxQueue: 1 });
  watch(policy.execute(hang));
  const waiter = watch(policy.execute(hang));
  await advance(5_000);
  expect(waiter.error).toBeInstanceOf(BulkheadFullException);
  expect(usage(policy).queued).toBe(0);
});

it('holds no slot during a backoff', async () => {
  const policy = bulkhead({ maxConcurrent: 1 }, { retry: {} });
  watch(policy.execute(() => Promise.reject(outage())));
  await advance();
  await expect(policy.execute(() => 'ok')).resolves.toBe('ok');
});

it("lends a caller's slot to one nested call at a time", async () => {
  const both = (policy) =>
    policy.execute(() =>
      Promise.allSettled([policy.execute(() => sleep(10)), policy.execute(() => sleep(10))]),
    );
  const [withoutQueue, withQueue] = [0, 1].map((maxQueue) =>
    watch(both(bulkhead({ maxConcurrent: 1, maxQueue }))),
  );
  await advance(20);
  expect(withoutQueue.value.map(({ status }) => status)).toEqual(['fulfilled', 'rejected']);
  expect(withQueue.value.map(({ status }) => status)).toEqual(['fulfilled', 'fulfilled']);
});

it('keeps a lent slot until a nested call that outlives its caller ends', async () => {
  const policy = bulkhead({ maxConcurrent: 1 });
  await policy.execute(() => void policy.execute(() => sleep(100)));
  expect(usage(policy).running).toBe(1);
  await advance(100);
  expect(usage(policy).running).toBe(0);
});

it('never exceeds its cap or loses a slot under random aborts, timeouts and throws', async () => {
  const time = fc.nat(60);
  const call = fc.record({
    startAt: time,
    takes: time,
    abortAt: fc.option(time),
    ending: fc.constantFrom(
      'resolve',
      'reject',
      'throw at once',
      'heed the signal',
      'nest',
      'nest and leave',
    ),
  });
  const settings = fc.record({
    maxConcurrent: fc.integer({ min: 1, max: 4 }),
    maxQueue: fc.nat(6),
    maxWait: fc.integer({ min: 1, max: 60 }),
  });
  const limits = fc.record({ attempt: fc.constantFrom(5, 30, false), total: fc.constantFrom(20, 90, false) });

  const property = fc.asyncProperty(
    settings,
    limits,
    fc.array(call, { minLength: 10, maxLength: 25 }),
    async (given, timeout, calls) => {
      const policy = bulkhead(given, { timeout, retry: { delay: 3, jitter: 0, maxAttempts: 2 } });
      let [running, most] = [0, 0];
      const occupy = async (work) => {
        most = Math.max(most, ++running);
        await work;
        running -= 1;
      };
      const endings = {
        resolve: (takes) => occupy(sleep(takes)),
        reject: (takes) => occupy(sleep(takes)).then(() => Promise.reject(outage())),
        'throw at once': () => {
          throw outage();
        },
        'heed the signal': (takes, { signal }) =>
          occupy(
            Promise.race([sleep(takes), new Promise((resolve) => signal.addEventListener('abort', resolve))]),
          ),
        nest: (takes) => Promise.all([0, 1].map(() => policy.execute(() => occupy(sleep(takes))))),
        'nest and leave': (takes) => void watch(policy.execute(() => occupy(sleep(takes)))),
      };

      const outcomes = calls.map(({ startAt, takes, abortAt, ending }) => {
        const controller = new AbortController();
        if (abortAt !== null) setTimeout(() => controller.abort(), startAt + abortAt);
        return watch(
          sleep(startAt).then(() => policy.execute((current) => endings[ending](takes, current), controller)),
        );
      });
      await advance(2_000);

      expect(most).toBeLessThanOrEqual(given.maxConcurrent);
      expect(outcomes.filter(({ state }) => state === 'pending')).toEqual([]);
      expect(usage(policy)).toMatchObject({ running: 0, queued: 0 });
      expect(jest.getTimerCount()).toBe(0);
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 60 });
});
