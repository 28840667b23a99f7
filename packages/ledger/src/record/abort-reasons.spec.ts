import { expect, it } from '@jest/globals';
import { isAbortReason, noteAbortReason } from './abort-reasons.js';
import { Ledger } from './ledger.js';

const newCall = () => ({ idempotent: false, isOver: false });

it.each([
  ['an error', new Error('stop'), new Error('stop')],
  ['a string', 'stop', 'go on'],
  ['a number', 7, '7'],
])(
  'knows %s that aborted a signal, also as a cause, and nothing that only looks like it',
  (_, reason, other) => {
    noteAbortReason(reason, undefined);
    const errors = [reason, new Error('failed', { cause: reason }), other];
    expect(errors.map((error) => isAbortReason(error))).toEqual([true, true, false]);
  },
);

it('leaves out the calls inside which the first signal with that reason was aborted', () => {
  const [outer, inner, follower, reason] = [newCall(), newCall(), newCall(), new Error('stop')];
  noteAbortReason(reason, new Ledger(inner, new Ledger(outer, undefined)));
  noteAbortReason(reason, new Ledger(follower, undefined));
  expect([outer, inner, follower].map((call) => isAbortReason(reason, call))).toEqual([false, false, true]);
});
