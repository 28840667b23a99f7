import { expect, it } from '@jest/globals';
import { deriveKey, IdempotencyKey } from '../../../ledger/src/keys/idempotency-keys.js';
import { Journal } from './journal.js';
import { keysOf } from './key-history.js';
import { isStepInDoubt } from './step-state.js';

const journalOf = (...entries) =>
  Journal.read({
    readFrom: async () => ({ lines: entries.map((each) => JSON.stringify(each)), length: entries.length }),
  });
const began = (unit, more) => ({ type: 'began', unit, run: 'run', at: 0, ...more });
const replay = (death, more) => [{ type: 'died' }, { type: 'replayed', death, ...more }];

it.each([
  ['a step that 0.1.0 began', { kind: 'tool' }, [began('call')], true],
  ['that step after a replay', { kind: 'tool' }, [began('call'), ...replay(1)], true],
  ['a call that 0.1.0 deferred', { kind: 'method' }, [began('call', { keysByPayload: true })], true],
  ['a job that 0.1.0 only queued', { kind: 'tool' }, [began('call', { keysByPayload: true })], false],
  ['a later deferred call', { kind: 'method', keyUses: [] }, [began('call', { keysByPayload: true })], false],
])('numbers only the keys that were numbered before: %s', async (_name, job, entries, isNumbered) => {
  const [keys, attempt] = [keysOf(job, await journalOf(...entries), 'call'), {}];
  const issued = ['a', 'b'].map(
    (payload, index) =>
      keys.issue(attempt, new IdempotencyKey('key'), { target: 'pay', payload }).value ===
      deriveKey('key', 'pay', index),
  );
  expect(issued).toEqual([isNumbered, isNumbered]);
});

it.each([
  ['an old replay keeps', {}, true],
  ["today's replay ends", { unchecked: { units: [], at: 0 } }, false],
])('%s the doubt about a step once undoing has begun', async (_name, more, isKept) => {
  const { steps } = await journalOf(began('step:a'), began('undo:b'), ...replay(2, more));
  expect([[...steps.keys()], isStepInDoubt(steps.get('step:a'))]).toEqual([['step:a'], isKept]);
});
