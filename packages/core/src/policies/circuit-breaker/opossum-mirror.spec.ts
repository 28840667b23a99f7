// These pin the parts of opossum that we rely on and that it does not document.
import { expect, it, jest } from '@jest/globals';
import {
  advance,
  failureOf,
  outage,
  quiet,
  useFakeClock,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { createPolicy } from 'nestjs-breakwater/core';

useFakeClock();

function create() {
  const policy = createPolicy({
    circuitBreaker: { consecutiveFailures: 2, openFor: 1_000, probes: 2 },
    logger: quiet,
  });
  const [succeed, fail] = [
    () => policy.execute(() => 1),
    () => failureOf(policy.execute(() => Promise.reject(outage()))),
  ];
  return { policy, succeed, fail, breaker: policy.breaker(), opossum: policy.breaker().opossum };
}

it("feeds opossum's statistics and events, and lets them expire with no timer", async () => {
  const [{ opossum, succeed, fail }, onSuccess] = [create(), jest.fn()];
  await succeed();
  opossum.on('success', onSuccess);
  await succeed();
  await fail();
  expect(opossum.stats).toMatchObject({ fires: 3, successes: 2, failures: 1 });
  expect([onSuccess.mock.calls, jest.getTimerCount()]).toEqual([[[undefined, 0]], 0]);
  await advance(10_000);
  expect(opossum.stats.fires).toBe(0);
});

it('shows each state and change, with only the timer of the circuit', async () => {
  const [{ opossum, succeed, fail }, seen] = [create(), []];
  for (const event of ['open', 'halfOpen', 'close', 'reject'])
    opossum.on(event, () => seen.push([event, opossum.closed, opossum.opened, opossum.halfOpen].join(' ')));
  opossum.on('success', () => undefined);
  for (const _each of [1, 2, 3]) await fail();
  expect(jest.getTimerCount()).toBe(1);
  await advance(1_000);
  await succeed();
  expect(opossum.halfOpen).toBe(true);
  await succeed();
  expect(seen).toEqual([
    'open false true false',
    'reject false true false',
    'halfOpen false false true',
    'close true false false',
  ]);
});

it('stays forced past its timer, and times out as usual once reset', async () => {
  const { breaker, opossum, fail } = create();
  for (const _each of [1, 2]) await fail();
  breaker.forceOpen();
  await advance(60_000);
  expect([breaker.state, opossum.opened]).toEqual(['open', true]);
  breaker.reset();
  for (const _each of [1, 2]) await fail();
  await advance(1_000);
  expect(breaker.state).toBe('half-open');
});

it('leaves no timer once its policy is disposed of', async () => {
  const { policy, fail } = create();
  for (const _each of [1, 2]) await fail();
  policy.dispose();
  expect(jest.getTimerCount()).toBe(0);
});
