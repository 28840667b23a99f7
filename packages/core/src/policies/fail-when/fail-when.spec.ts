import { expect, it } from '@jest/globals';
import { failureOf, quiet } from '../../../../../libs/test-kit/src/fixtures.js';
import { BusinessException, createPolicy } from 'nestjs-breakwater/core';

const failing = (failWhen, others = {}) =>
  createPolicy({ failWhen, retry: { delay: 1 }, circuitBreaker: {}, logger: quiet, ...others });

it.each([
  [503, 3, 3],
  [404, 1, 0],
])('judges a Response with %i by its status, and releases its body', async (status, runs, failures) => {
  const [policy, responses] = [failing(({ ok }) => !ok, { idempotent: true }), []];
  const error = await failureOf(
    policy.execute(async () => responses[responses.push(new Response('no', { status })) - 1]),
  );
  expect(error).toMatchObject({ name: 'UpstreamException', upstreamStatus: status });
  expect(responses.map(({ bodyUsed }) => bodyUsed)).toEqual(Array(runs).fill(true));
  expect(policy.snapshot().circuits[0].failures).toBe(failures);
});

it.each([
  [true, 'ready'],
  [false, 'spare'],
])(
  'takes any other true for transient with unknown delivery: idempotent %j gives %s',
  async (idempotent, result) => {
    const values = ['busy', 'ready'];
    const policy = failing((value) => value === 'busy', { idempotent, fallback: { value: 'spare' } });
    expect(await policy.execute(() => values.shift())).toBe(result);
  },
);

it('throws the error that the test gives', async () => {
  const declined = new BusinessException('DECLINED', 'Declined');
  await expect(failing(() => declined).execute(() => 1)).rejects.toBe(declined);
});
