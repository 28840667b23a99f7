import { expect, it, jest } from '@jest/globals';
import {
  advance,
  hang,
  quiet,
  sleep,
  useFakeClock,
  watch,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { BulkheadFullException, createPolicy } from 'nestjs-breakwater/core';

useFakeClock();

const guard = (options = {}) => createPolicy({ bulkhead: {}, logger: quiet, ...options });
const usage = (policy) => policy.snapshot().bulkheads[0];
const times = (count, call) => Array.from({ length: count }, (_, index) => watch(call(index)));
const countOf = (calls, state) => calls.filter((call) => call.state === state).length;

it('lets 1,000 calls beyond the 30 wait, for 30 s', async () => {
  const policy = guard();
  const calls = times(1_031, () => policy.execute(hang));
  await advance(29_999);
  expect(usage(policy)).toMatchObject({ running: 30, queued: 1_000 });
  expect([countOf(calls, 'rejected'), calls[1_030].error]).toEqual([1, expect.any(BulkheadFullException)]);
  await advance(1);
  expect([countOf(calls, 'rejected'), usage(policy).queued, jest.getTimerCount()]).toEqual([1_001, 0, 0]);
});

it.each([
  ['a number', { bulkhead: { maxConcurrent: 30 } }, 'rejected'],
  ["'auto'", { bulkhead: { maxConcurrent: 'auto', max: 30 } }, 'rejected'],
  ['maxQueue: 0', { bulkhead: { maxQueue: 0 } }, 'rejected'],
  ['a fallback', { fallback: () => 'busy' }, 'resolved'],
  ['only a maxWait', { bulkhead: { maxWait: '1s' } }, 'pending'],
  ['a fallback and a maxWait', { bulkhead: { maxWait: '1s' }, fallback: () => 'busy' }, 'pending'],
])('with %s, treats the 31st call as the user chose', async (_, options, state) => {
  const policy = guard(options);
  const calls = times(31, () => policy.execute(hang));
  await advance();
  expect([calls[29].state, calls[30].state]).toEqual(['pending', state]);
});

it('gives each key 30 slots and a queue', async () => {
  const policy = guard({ bulkhead: { key: (tenant) => tenant } });
  const calls = times(100, (index) => policy.execute(() => sleep(10), { args: [`tenant ${index % 2}`] }));
  expect(usage(policy)).toMatchObject({ running: 60, queued: 40 });
  await advance(20);
  expect(countOf(calls, 'resolved')).toBe(100);
});

it.each([1, 2, 3])(
  'does not deadlock when the holders of %i pools call each other in a ring',
  async (size) => {
    const ring = Array.from({ length: size }, () => guard());
    const calls = times(40 * size, (index) =>
      ring[index % size].execute(async () => {
        await sleep(10);
        await ring[(index + 1) % size].execute(() => sleep(10));
      }),
    );
    await advance(1_000);
    expect(countOf(calls, 'resolved')).toBe(40 * size);
    expect([ring.map((policy) => usage(policy).running), jest.getTimerCount()]).toEqual([
      ring.map(() => 0),
      0,
    ]);
  },
);

it("keeps an inner pool's limit under an outer pool", async () => {
  const [outer, inner] = [guard(), guard()];
  let [running, most] = [0, 0];
  const send = async () => {
    most = Math.max(most, ++running);
    await sleep(10);
    running -= 1;
  };
  const calls = times(50, () => outer.execute(() => Promise.all([1, 2, 3].map(() => inner.execute(send)))));
  await advance(1_000);
  expect([countOf(calls, 'resolved'), most]).toEqual([50, 30]);
});

it.each([
  ['all of 100 calls of 16 s', {}, 100, 100],
  ['those that get a turn within 5 minutes', {}, 1_000, 570],
  ['those that get a turn within a maxWait that was chosen', { maxWait: '30s' }, 100, 60],
])('while the queue moves, runs %s', async (_, bulkhead, count, done) => {
  const policy = guard({ bulkhead });
  const calls = times(count, () => policy.execute(() => sleep(16_000)));
  await advance(320_000);
  expect([countOf(calls, 'resolved'), countOf(calls, 'rejected'), jest.getTimerCount()]).toEqual([
    done,
    count - done,
    0,
  ]);
});
