import { expect, it } from '@jest/globals';
import { failureOf, refused } from '../../../../libs/test-kit/src/fixtures.js';
import { describeArguments } from '../../../errors/src/failure/argument-shapes.js';
import { createPolicy, failureContext } from 'nestjs-breakwater/core';

const named = (name, options = {}) => createPolicy({ name, ...options });

it('names where a failure began and what it passed through, also when it is wrapped', async () => {
  const stock = () => named('stock', { retry: { delay: 0 } }).execute(() => Promise.reject(refused()));
  const wrap = (cause) => Promise.reject(new Error('No stock figure', { cause }));
  const error = await failureOf(named('checkout').execute(() => stock().catch(wrap)));
  expect(failureContext(error)).toMatchObject({
    operation: 'stock',
    policy: 'stock',
    attempts: 3,
    delivery: 'not-sent',
    chain: ['checkout', 'stock'],
  });
});

it('starts afresh when an error object is thrown again by another call', async () => {
  const shared = refused();
  await failureOf(named('first').execute(() => Promise.reject(shared)));
  await failureOf(named('second').execute(() => Promise.reject(shared)));
  expect(failureContext(shared).chain).toEqual(['second']);
});

it('knows nothing of an error that no guarded call threw', () => {
  expect([failureContext(new Error('x')), failureContext(undefined)]).toEqual([undefined, undefined]);
});

it('shows the shapes of arguments, never their values', () => {
  class Card {
    number = '4242';
  }
  const args = [
    'secret',
    7,
    null,
    [1, 2],
    Buffer.from('abc'),
    new Card(),
    { sku: 'a', 'ann@example.com': 1 },
    new Date(),
  ];
  expect(describeArguments(args)).toEqual([
    'string(6)',
    'number',
    'null',
    'Array(2)',
    'Buffer(3)',
    'Card { number }',
    '{ sku, 1 more }',
    'Date',
  ]);
});
