import { inspect } from 'node:util';
import { expect, it, jest } from '@jest/globals';
import * as ours from '../../../core/src/index.js';

it.each([
  ['BusinessException', 'AppException', 400],
  ['DomainException', 'BusinessException', 422],
  ['ApplicationException', 'BusinessException', 400],
  ['ValidationException', 'BusinessException', 400],
  ['SystemException', 'AppException', 500],
  ['InfrastructureException', 'SystemException', 503],
  ['UpstreamException', 'SystemException', 502],
  ['TimeoutException', 'SystemException', 504],
  ['CircuitOpenException', 'SystemException', 503],
  ['BulkheadFullException', 'SystemException', 503],
  ['RateLimitedException', 'SystemException', 429],
])('%s extends %s, with status %i', (name, parent, status) => {
  const cause = new Error('why');
  const error = new ours[name]('CODE', 'text', { cause });
  expect(error).toBeInstanceOf(ours[parent]);
  expect(error).toMatchObject({ name, code: 'CODE', message: 'text', status, cause });
  expect(new ours[parent]('CODE', 'text')).not.toBeInstanceOf(ours[name]);
});

it("holds instanceof across two copies, and keeps users' subclasses apart", async () => {
  let other;
  await jest.isolateModulesAsync(async () => (other = await import('../../../core/src/index.js')));
  class OutOfStock extends other.DomainException {}
  class Declined extends other.DomainException {}
  const error = new OutOfStock('OUT', 'out');
  expect(other.DomainException).not.toBe(ours.DomainException);
  expect(
    [ours.BusinessException, OutOfStock, Declined, ours.SystemException].map((type) => error instanceof type),
  ).toEqual([true, true, false, false]);
});

it('describes an error answer without its query or headers, and frees its body', async () => {
  const response = new Response('gone', {
    status: 503,
    headers: { 'retry-after': '2', 'set-cookie': 'secret' },
  });
  Object.defineProperty(response, 'url', { value: 'https://pay.example/charges?key=secret' });
  const error = ours.UpstreamException.fromResponse(response, { method: 'post' });
  expect(error).toMatchObject({ status: 503, upstreamStatus: 503, method: 'POST', retryAfterMs: 2_000 });
  expect(inspect(error)).not.toContain('secret');
  await Promise.resolve();
  expect(response.bodyUsed).toBe(true);
});

it('leaves the body to a caller who starts reading it', async () => {
  const response = new Response('gone', { status: 410 });
  ours.UpstreamException.fromResponse(response);
  await expect(response.text()).resolves.toBe('gone');
});
