import { expect, it } from '@jest/globals';
import {
  began,
  died,
  failed,
  FAILURE,
  journalOf,
  postponed,
  succeeded,
} from '../../../../libs/test-kit/src/journals.js';
import { causeOfDeath, interruptedResult, replayEntry, resolveEntry } from './cause-of-death.js';

const done = (step) => [began(step), succeeded(step)];
const refused = (step, fields?) => [began(step), failed(step, fields)];
const inDoubt = (step) => refused(step, { isInDoubt: true });
const diedIn = (unit) => died({ unit, result: {} });
const diedWith = (steps) => died({ result: { steps } });
const CHANGED = died({ unrunnable: 'plan-changed', unit: 'step:pay' });

it.each([
  ['a refusal', [...refused('call'), died()], 'permanent', false],
  [
    'a failure after a write',
    [...refused('call', { failure: { ...FAILURE, delivery: 'unknown' } }), died()],
    'permanent',
    true,
  ],
  ['a failure in doubt', [...inDoubt('call'), died()], 'in-doubt', true],
  ['the last try', [...refused('call', { gaveUp: 'max-tries' }), died()], 'max-tries', false],
  ['one lost worker', [began('call'), died()], 'in-doubt', true],
  ['two lost workers', [began('call'), began('call', { run: 'second' }), died()], 'worker-deaths', true],
  ['a death before any run', [died()], 'not-runnable', false],
  ['a death between two tries', [began('call'), postponed('call'), died()], 'not-runnable', false],
  ['a failure from outside', [], 'in-doubt', true],
  ['a result that names no step', [...refused('call'), diedWith({})], 'permanent', false],
])('explains a call after %s', async (_, entries, reason, mayHaveHappened) => {
  expect(causeOfDeath(await journalOf(...entries))).toEqual({ step: undefined, reason, mayHaveHappened });
});

it.each([
  [
    'a step in doubt',
    [...inDoubt('step:other'), ...inDoubt('step:pay'), diedIn('step:pay')],
    'in-doubt',
    true,
  ],
  ['a refused compensation', [...refused('undo:pay'), diedIn('undo:pay')], 'not-undone', false],
  ['a compensation in doubt', [...inDoubt('undo:pay'), diedIn('undo:pay')], 'not-undone', true],
  [
    'only a result with an unknown step',
    [diedWith({ a: { status: 'compensation-failed' }, pay: { status: 'unknown' } })],
    'in-doubt',
    true,
  ],
  [
    'only a result with a failed compensation',
    [diedWith({ a: { status: 'failed' }, pay: { status: 'compensation-failed' } })],
    'not-undone',
    false,
  ],
  [
    'workers that died in one of its steps',
    [...inDoubt('step:other'), began('step:pay'), began('step:pay', { run: 'second' }), died()],
    'worker-deaths',
    true,
  ],
  ['no result', [...done('step:other'), ...inDoubt('step:pay'), died()], 'in-doubt', true],
  ['a change after a refusal', [...refused('step:pay'), CHANGED], 'plan-changed', false],
  [
    'a change after a success',
    [...done('step:other'), ...refused('step:pay'), CHANGED],
    'plan-changed',
    true,
  ],
  ['a change after a step in doubt', [...inDoubt('step:pay'), CHANGED], 'plan-changed', true],
  [
    'a change after all was undone',
    [...done('step:pay'), ...done('undo:pay'), CHANGED],
    'plan-changed',
    false,
  ],
])('names the step of a plan with %s', async (_, entries, reason, mayHaveHappened) => {
  expect(causeOfDeath(await journalOf(...entries))).toEqual({ step: 'pay', reason, mayHaveHappened });
});

it('lets a replay or a resolution answer for the named step only', async () => {
  const journal = await journalOf(
    ...refused('step:a'),
    ...inDoubt('step:b'),
    ...inDoubt('step:pay'),
    diedIn('step:pay'),
  );
  const answer = { death: 6, unchecked: { units: ['step:b'], at: expect.any(Number) } };
  expect(replayEntry(journal)).toEqual({ type: 'replayed', ...answer });
  expect(resolveEntry(journal, 7, 'person')).toEqual({
    type: 'resolved',
    unit: 'step:pay',
    result: 7,
    by: 'person',
    ...answer,
  });
});

it('forgets nothing when it replays a job that no worker could run, and lifts its deadline', async () => {
  const journal = await journalOf(...inDoubt('step:pay'), CHANGED);
  await journal.append(replayEntry(journal));
  expect([journal.isDead, journal.wasResumedByPerson, journal.steps.size, replayEntry(journal)]).toEqual([
    false,
    true,
    1,
    undefined,
  ]);
});

it.each([
  ['is not dead', inDoubt('call')],
  ['did not happen', [...refused('call'), died()]],
  ['no worker could run', [...inDoubt('step:pay'), CHANGED]],
])('does not resolve a job that %s', async (_, entries) => {
  expect(resolveEntry(await journalOf(...entries), 7, 'person')).toBeUndefined();
});

it('says what became of each step of a plan whose code is gone', async () => {
  const journal = await journalOf(
    ...['kept', 'undone', 'stuck', 'undoing', 'toUndo'].flatMap((step) => done(`step:${step}`)),
    ...refused('step:refused'),
    ...inDoubt('step:lost'),
    ...['step:waiting', 'undo:toUndo'].flatMap((step) => [began(step), postponed(step)]),
    ...done('undo:undone'),
    ...refused('undo:stuck'),
    began('undo:undoing'),
  );
  expect(interruptedResult(journal)).toEqual({
    status: 'unresolved',
    steps: {
      kept: { status: 'succeeded', result: 'done' },
      undone: { status: 'compensated' },
      stuck: { status: 'compensation-failed' },
      undoing: { status: 'unknown' },
      toUndo: { status: 'succeeded', result: 'done' },
      refused: { status: 'failed' },
      lost: { status: 'unknown' },
      waiting: { status: 'skipped' },
    },
  });
});
