import { describe, expect, it } from '@jest/globals';
import { outage, quiet } from '../../../libs/test-kit/src/fixtures.js';
import { policySchema } from '../../core/src/assembly/policy.options.js';
import { createPolicy } from 'nestjs-breakwater/core';
import { toMilliseconds } from '../../platform/src/time/duration.js';

describe('a duration', () => {
  it.each([
    [250, 250],
    ['250', 250],
    ['500ms', 500],
    [' 2 S\r\n', 2_000],
    ['2\u00a0seconds', 2_000],
    ['1.1s', 1_100],
    ['.5s', 500],
    ['1m', 60_000],
    ['1.5 min', 90_000],
    ['1m 30s', 90_000],
    ['1h', 3_600_000],
    ['30d', 2_592_000_000],
  ])('%j is %i ms', (text, expected) => {
    expect(toMilliseconds(text)).toBe(expected);
  });

  it.each([
    '',
    's',
    '2 secnds',
    '1,5s',
    '1,000',
    '1 000',
    '-1s',
    '1m30',
    '1mo',
    -1,
    Number.NaN,
    Infinity,
    null,
    true,
  ])('%p is refused', (value) => {
    expect(toMilliseconds(value)).toBeUndefined();
  });
});

it('reads values as the environment gives them', () => {
  const typed = {
    retry: { maxAttempts: ' 5 ', backoff: 'Fixed', jitter: '20%', delay: undefined },
    circuitBreaker: { failureRate: '25%', window: '20' },
    timeout: 'FALSE',
  };
  const clean = {
    retry: { maxAttempts: 5, backoff: 'fixed', jitter: 0.2 },
    circuitBreaker: { failureRate: 25, window: 20 },
    timeout: false,
  };
  expect(policySchema.parse(typed)).toEqual(policySchema.parse(clean));
});

it.each([
  [
    { retry: { delay: '2 secnds' } },
    'retry.delay is "2 secnds"; use milliseconds or a duration such as "2s".',
  ],
  [{ retry: { maxAttempts: 'many' } }, 'retry.maxAttempts is "many"; use a whole number, 1 or more.'],
  [{ retry: { max_attempts: 3 } }, 'retry.max_attempts is not an option; use maxAttempts.'],
  [{ retry: { idempotent: true } }, 'retry.idempotent is not an option here; it belongs to one method'],
  [
    { retry: { retryOn: ['ECONNRESET'] } },
    "retry.retryOn is [ 'ECONNRESET' ]; use a list of error classes or a predicate.",
  ],
  [{ retry: 3 }, 'retry is 3; use an object of options.'],
  [
    { timeout: 0 },
    'timeout is 0; use milliseconds or a duration such as "2s", above zero, or false for no limit.',
  ],
  [{ timeout: { total: 'soon' } }, 'timeout.total is "soon"'],
  [
    { circuitBreaker: { failureRate: 0.5 } },
    'failureRate is 0.5; use a percentage from 1 to 100, such as 50 for half.',
  ],
  [
    { bulkhead: { size: 3 } },
    'bulkhead.size is not an option; the options are maxConcurrent, min, max, maxQueue, maxWait, key.',
  ],
  [{ fallback: {} }, 'use exactly one of'],
  [{ fallback: 'method' }, 'use a function or { value }'],
])('refuses %j, naming the option and the fix', (options, message) => {
  expect(() => createPolicy(options)).toThrow(message);
});

it('takes an empty variable for one that is not set, but keeps an empty value', async () => {
  const blank = { retry: { maxAttempts: '', delay: ' ', budget: { ratio: '' } }, timeout: '' };
  expect(policySchema.parse(blank)).toEqual(policySchema.parse({ retry: { budget: {} } }));
  const policy = createPolicy({ fallback: { value: '' }, logger: quiet });
  expect(await policy.execute(() => Promise.reject(outage()))).toBe('');
});
