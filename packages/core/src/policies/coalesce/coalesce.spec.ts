import { describe, expect, it, jest } from '@jest/globals';
import {
  advance,
  hang,
  quiet,
  refused,
  sleep,
  useFakeClock,
  watch,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { FailureLog } from '../../../../errors/src/failure/failure-log.js';
import { createPolicy } from 'nestjs-breakwater/core';
import { runInScope } from '../../context/scope.js';

useFakeClock();

const shared = (others = {}) => createPolicy({ coalesce: { key: (id) => id }, logger: quiet, ...others });

it('runs once per key, gives each caller its own copy, and keeps nothing', async () => {
  const [policy, work] = [shared(), jest.fn(() => sleep(100).then(() => ({ items: [1] })))];
  const calls = ['a', 'a', 'a', 'b'].map((id) => watch(policy.execute(work, { args: [id] })));
  await advance(100);
  expect(calls.map(({ value }) => value)).toEqual(calls.map(() => ({ items: [1] })));
  expect([work.mock.calls.length, new Set(calls.map(({ value }) => value.items)).size]).toEqual([2, 4]);
  watch(policy.execute(work, { args: ['a'] }));
  expect(work).toHaveBeenCalledTimes(3);
});

it('gives each caller a Response that it can read', async () => {
  const policy = shared();
  const read = () =>
    policy.execute(async () => new Response('body'), { args: ['a'] }).then((response) => response.text());
  expect(await Promise.all([read(), read()])).toEqual(['body', 'body']);
});

it('outlives its first caller, and is aborted when the last has left', async () => {
  const [policy, work, leavers] = [shared(), jest.fn(hang), [new AbortController(), new AbortController()]];
  for (const { signal } of leavers) watch(policy.execute(work, { signal, args: ['a'] }));
  const aborted = leavers.map((leaver) => (leaver.abort(), work.mock.calls[0][0].signal.aborted));
  await advance();
  expect([aborted, jest.getTimerCount()]).toEqual([[false, true], 0]);
});

describe('in a job whose worker has lost its lock', () => {
  const lostLock = new DOMException('The lock is lost', 'AbortError');
  const inJob = (loss, work) =>
    runInScope({ request: { id: 'job', lease: { loss } }, failures: new FailureLog() }, work);

  it('starts no run', async () => {
    const work = jest.fn();
    const call = inJob(
      () => lostLock,
      () => watch(shared().execute(work, { args: ['a'] })),
    );
    await advance();
    expect([call.error, work.mock.calls.length]).toEqual([lostLock, 0]);
  });

  it.each([
    ['ends the run at its next attempt', 0, 1],
    ['goes on for a caller outside the job', 1, 3],
  ])('%s', async (_, others, runs) => {
    const policy = shared({ retry: { delay: 10 } });
    const work = jest.fn(() => Promise.reject(refused()));
    const call = () => watch(policy.execute(work, { args: ['a'] }));
    inJob(() => (work.mock.calls.length > 0 ? lostLock : undefined), call);
    Array.from({ length: others }, call);
    await advance(1_000);
    expect(work).toHaveBeenCalledTimes(runs);
  });
});

it('leaves each caller its own deadline and fallback', async () => {
  const [policy, work] = [
    shared({ timeout: { total: 100 }, fallback: { value: 'spare' } }),
    () => sleep(130).then(() => 'real'),
  ];
  const early = watch(policy.execute(work, { args: ['a'] }));
  await advance(50);
  const late = watch(policy.execute(work, { args: ['a'] }));
  await advance(100);
  expect([early.value, late.value]).toEqual(['spare', 'real']);
});

it('retries once for all, and lets no caller multiply that', async () => {
  const [inner, outer] = [
    shared({ retry: { delay: 1 } }),
    createPolicy({ retry: { delay: 1 }, logger: quiet }),
  ];
  const work = jest.fn(() => Promise.reject(refused()));
  const calls = [1, 2, 3].map(() => watch(outer.execute(() => inner.execute(work, { args: ['a'] }))));
  await advance(1_000);
  expect([work.mock.calls.length, ...calls.map(({ state }) => state)]).toEqual([
    3,
    'rejected',
    'rejected',
    'rejected',
  ]);
});

it('counts a shared write as the write of each caller, which then does not retry', async () => {
  const [inner, outer, write] = [
    shared(),
    createPolicy({ retry: { delay: 1 }, logger: quiet }),
    jest.fn(() => sleep(1)),
  ];
  watch(outer.execute(() => inner.execute(write, { args: ['a'] }).then(() => Promise.reject(refused()))));
  await advance(1_000);
  expect(write).toHaveBeenCalledTimes(1);
});

it('does not make a run wait for itself', async () => {
  const policy = shared();
  expect(await policy.execute(() => policy.execute(() => 'inner', { args: ['a'] }), { args: ['a'] })).toBe(
    'inner',
  );
});

it('needs a key, and says that it must name the tenant', () => {
  expect(() => createPolicy({ coalesce: {} })).toThrow(/key is missing; .* the tenant/);
});
