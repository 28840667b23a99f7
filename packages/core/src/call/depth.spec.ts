import { expect, it } from '@jest/globals';
import { advance, hang, quiet, useFakeClock, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { createPolicy, currentCall, failureContext } from 'nestjs-breakwater/core';

useFakeClock();

const DEPTH = 20_000;

/** Calls itself, and lets the stack unwind at each level as real work would. */
function descend(policy, atBottom, depth = DEPTH) {
  return policy.execute(async () => {
    await undefined;
    return depth === 0 ? atBottom() : descend(policy, atBottom, depth - 1);
  });
}

it.each([{}, { retry: {}, circuitBreaker: {}, bulkhead: {}, fallback: { stale: { key: () => 'a' } } }])(
  `a timeout ends ${DEPTH} nested calls with %j`,
  async (options) => {
    const [policy, seen] = [createPolicy({ timeout: false, ...options, logger: quiet }), {}];
    const atBottom = () => {
      const { signal, remainingMs, idempotencyKey, callbackToken } = currentCall();
      Object.assign(seen, { signal, remainingMs, idempotencyKey, callbackToken });
      return hang();
    };
    const call = watch(createPolicy({ timeout: 100 }).execute(() => descend(policy, atBottom)));
    await advance(100);
    expect([call.error.code, seen.signal.aborted, seen.remainingMs]).toEqual(['TIMEOUT', true, 100]);
  },
);

it('a failure at the bottom names a bounded chain, with both its ends', async () => {
  const [middle, bottom] = ['middle', 'bottom'].map((name) => createPolicy({ name }));
  const fail = () => bottom.execute(() => Promise.reject(new Error('no')));
  const call = watch(createPolicy({ name: 'top' }).execute(() => descend(middle, fail)));
  await advance();
  expect(failureContext(call.error).chain).toEqual(['top', ...Array(30).fill('middle'), 'bottom']);
});
