import { expect, it, jest } from '@jest/globals';
import {
  advance,
  failureOf,
  hang,
  outage,
  quiet,
  sleep,
  useFakeClock,
  watch,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { BusinessException, createPolicy } from 'nestjs-breakwater/core';

useFakeClock();

const hedged = (hedge, others = {}) => createPolicy({ hedge, idempotent: true, logger: quiet, ...others });

/** Each run takes its next step, and notes its signal. */
function script(...steps) {
  const signals = [];
  return Object.assign(({ signal }) => steps[signals.push(signal) - 1](), { signals });
}

it('takes the first answer, aborts only the loser, and counts no failure', async () => {
  const [policy, work, events] = [
    hedged({ after: 100 }, { circuitBreaker: {} }),
    script(hang, () => 'second'),
    [],
  ];
  policy.onEvent(({ type }) => events.push(type));
  const call = watch(policy.execute(work));
  await advance(100);
  expect([call.value, work.signals.map(({ aborted }) => aborted)]).toEqual(['second', [true, false]]);
  expect(policy.snapshot().circuits[0]).toMatchObject({ calls: 1, failures: 0 });
  expect([events.includes('hedge'), events.at(-1), jest.getTimerCount()]).toEqual([true, 'success', 0]);
});

it("waits for the other attempt after a failure, but takes the dependency's no for an answer", async () => {
  const slow = () => sleep(500).then(() => 'first');
  const declined = new BusinessException('DECLINED', 'Declined');
  const calls = [outage(), declined].map((error) =>
    watch(hedged({ after: 100 }).execute(script(slow, () => Promise.reject(error)))),
  );
  await advance(500);
  expect(calls.map(({ value, error }) => value ?? error)).toEqual(['first', declined]);
});

it('cuts the p99 five times over where one answer in fifty is slow, for under 10% more requests', async () => {
  const [policy, times] = [hedged({}), []];
  let requests = 0;
  for (let call = 0; call < 2_000; call++) {
    const startedAt = Date.now();
    void policy
      .execute(() => sleep(++requests % 50 === 0 ? 1_000 : 18 + (requests % 5)))
      .then(() => times.push(Date.now() - startedAt));
    await advance(10);
  }
  await advance(1_000);
  expect(times).toHaveLength(2_000);
  expect(times.toSorted((a, b) => a - b)[1_980]).toBeLessThan(1_000 / 5);
  expect(requests).toBeLessThanOrEqual(2_200);
});

it('adds a tenth at most when every call is slow', async () => {
  const [policy, work] = [hedged({ after: 10 }), jest.fn(() => sleep(50))];
  for (let call = 0; call < 200; call++) {
    watch(policy.execute(work));
    await advance(20);
  }
  expect(work.mock.calls.length).toBeGreaterThan(215);
  expect(work.mock.calls.length).toBeLessThanOrEqual(200 + 20 + 1);
});

it.each([
  ['a slot', { bulkhead: { maxConcurrent: 1, maxQueue: 5 } }],
  ['a turn', { rateLimit: { limit: 1, per: 200, maxWait: '1s' } }],
])('never waits for %s', async (_what, others) => {
  const work = jest.fn(() => sleep(500).then(() => 'first'));
  const call = watch(hedged({ after: 100 }, others).execute(work));
  await advance(1_000);
  expect([call.value, work.mock.calls.length]).toEqual(['first', 1]);
});

it('never probes a circuit', async () => {
  const policy = hedged(
    { after: 100 },
    { circuitBreaker: { consecutiveFailures: 1, openFor: 50, probes: 3 } },
  );
  await failureOf(policy.execute(() => Promise.reject(outage())));
  await advance(50);
  const work = jest.fn(() => sleep(500));
  watch(policy.execute(work));
  await advance(500);
  expect(work).toHaveBeenCalledTimes(1);
});

it('refuses a function that is not idempotent', () => {
  expect(() => createPolicy({ hedge: {} })).toThrow('add idempotent: true');
});
