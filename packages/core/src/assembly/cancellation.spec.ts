import { expect, it, jest } from '@jest/globals';
import fc from 'fast-check';
import { advance, gate, hang, quiet, useFakeClock, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { createPolicy } from 'nestjs-breakwater/core';

useFakeClock();

const POLICIES = {
  hedge: { after: 20 },
  coalesce: { key: (id) => id },
  failWhen: (value) => value === 'bad',
  retry: { delay: 10 },
  circuitBreaker: { consecutiveFailures: 1_000 },
  bulkhead: { maxConcurrent: 2, maxQueue: 2, key: (id) => id },
  rateLimit: { limit: 3, per: 50, maxWait: 100 },
  timeout: { attempt: 60, total: 150 },
};

const caller = fc.record({
  id: fc.constantFrom('a', 'b'),
  takes: fc.nat(100),
  gives: fc.constantFrom('good', 'bad'),
  leavesAfter: fc.nat(200),
  gap: fc.nat(20),
});

it('leaves no timer, slot or waiter behind, under any policies and whenever callers leave', async () => {
  const names = fc.subarray(Object.keys(POLICIES));
  const property = fc.asyncProperty(
    names,
    fc.array(caller, { minLength: 5, maxLength: 15 }),
    async (chosen, callers) => {
      const policy = createPolicy({
        idempotent: true,
        logger: quiet,
        ...Object.fromEntries(chosen.map((name) => [name, POLICIES[name]])),
      });
      const calls = [];
      for (const { id, takes, gives, leavesAfter, gap } of callers) {
        const leaver = new AbortController();
        const work = ({ signal }) =>
          new Promise((resolve, reject) => {
            const timer = setTimeout(resolve, takes, gives);
            signal.addEventListener('abort', () => reject(clearTimeout(timer)));
          });
        calls.push(watch(policy.execute(work, { signal: leaver.signal, args: [id] })));
        setTimeout(() => leaver.abort(), leavesAfter);
        await advance(gap);
      }
      await advance(200);
      const { bulkheads, retrying } = policy.snapshot();
      const left = [
        retrying,
        jest.getTimerCount(),
        ...bulkheads.flatMap(({ running, queued }) => [running, queued]),
      ];
      expect([left.filter(Boolean), calls.filter(({ state }) => state === 'pending')]).toEqual([[], []]);
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 150 });
});

it('gives each key a pool of its own', async () => {
  const policy = createPolicy({ bulkhead: { maxConcurrent: 1, key: (tenant) => tenant } });
  const calls = ['a', 'a', 'b'].map((tenant) => watch(policy.execute(hang, { args: [tenant] })));
  await advance();
  expect(calls.map(({ state }) => state)).toEqual(['pending', 'rejected', 'pending']);
});

it('takes back, once, the slots of work that has not ended a minute after its timeout', async () => {
  const [warnings, late] = [[], gate()];
  const policy = createPolicy({
    bulkhead: {},
    timeout: '1s',
    logger: { warn: (text) => warnings.push(text) },
  });
  const running = () => policy.snapshot().bulkheads[0].running;
  for (let call = 0; call < 30; call++) watch(policy.execute(() => late.promise));
  await advance(60_999);
  expect(running()).toBe(30);
  await advance(1);
  expect([running(), warnings]).toEqual([0, [expect.stringContaining('took back a slot')]]);
  late.open();
  await advance();
  expect(running()).toBe(0);
});
