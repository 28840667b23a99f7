import { expect, it } from '@jest/globals';
import { pageQueryOf } from './page-query.js';

it.each([
  'request id: 3f2a.9c1b.',
  'Request ID 3f2a.9c1b',
  'My request id is “3f2a.9c1b”, please help!',
  'It failed (requestId=3f2a.9c1b).',
  'ticket `3f2a.9c1b`?',
  '<3f2a.9c1b>',
  '3f2a.9c1b.',
])('finds the id in %s', (search) => {
  expect(pageQueryOf({ search }).search).toBe('3f2a.9c1b');
});

it('leaves an id that only begins like a label alone', () => {
  expect(pageQueryOf({ search: 'ticket-7' }).search).toBe('ticket-7');
});
