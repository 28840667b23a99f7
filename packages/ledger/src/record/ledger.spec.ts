import { expect, it } from '@jest/globals';
import { hazardOf, writeHazard } from './hazard.js';
import { Ledger, NO_CALL, writesSoFar } from './ledger.js';
import { isInDoubt, noteUnwatchedRun } from './proof.js';

const STEP = { seen: 'a step' };
const ledgerIn = (parent, owner = { idempotent: false, isOver: false }) => new Ledger(owner, parent);

it.each([
  ['a write', (ledger) => ledger.note(hazardOf('write', STEP)), true],
  ['a send', (ledger) => ledger.note(hazardOf('send', STEP)), true],
  ['a send while the method runs', (ledger) => ledger.noteSend(hazardOf('send', STEP)), true],
  ['a gap', (ledger) => ledger.note(hazardOf('gap', STEP)), false],
])('tells its own request, and no other, whether %s was a write since a moment', (_name, act, isWrite) => {
  const [request, stranger, before] = [ledgerIn(), ledgerIn(), writesSoFar()];
  const sibling = ledgerIn(request);
  act(ledgerIn(request));
  expect([
    sibling.hasWrittenSince(before),
    sibling.hasWrittenSince(writesSoFar()),
    stranger.hasWrittenSince(before),
  ]).toEqual([isWrite, false, false]);
});

it('takes the hazards and the failed step of a run that was made for it', () => {
  const [caller, run, failed] = [ledgerIn(), new Ledger(NO_CALL, undefined), { ...STEP }];
  caller.absorb(run);
  expect([caller.find('write'), caller.failedStep]).toEqual([undefined, undefined]);
  run.note(hazardOf('write', STEP));
  run.noteFailedStep(failed);
  caller.absorb(run);
  expect([caller.find('write')?.kind, caller.failedStep]).toEqual(['write', failed]);
});

it('passes a suspicion up to the root of an idempotent call, and no further', () => {
  const [caller, owner] = [ledgerIn(), { idempotent: true, isOver: false }];
  const root = ledgerIn(caller, owner);
  ledgerIn(root, owner).note(hazardOf('send', STEP));
  expect([root.find('send')?.kind, caller.find('send')]).toEqual(['send', undefined]);
});

it('lets go of a caller that is over, and keeps its step in flight for the one before', () => {
  const [request, owner] = [ledgerIn(), { idempotent: false, isOver: false }];
  const caller = ledgerIn(request, owner);
  const run = ledgerIn(caller);
  run.begin(STEP, true);
  owner.isOver = true;
  run.skipFinishedCallers();
  expect(run.parent).toBe(request);
  expect([caller.writeInFlight, request.writeInFlight]).toEqual([undefined, STEP]);
  run.end(true);
  expect(request.stepInFlight).toBeUndefined();
});

it.each([
  ['a write', (ledger) => ledger.note(writeHazard('an INSERT')), [true, true, false]],
  [
    'a presumed write',
    (ledger) => ledger.note({ ...writeHazard('a call'), isPresumed: true }),
    [true, false, false],
  ],
  ['a write in flight', (ledger) => ledger.begin(STEP, true), [true, true, true]],
  ['a read in flight', (ledger) => ledger.begin(STEP, false), [false, false, false]],
  ['a send', (ledger) => ledger.note(hazardOf('send', STEP)), [true, false, false]],
  ['a send while the method runs', (ledger) => ledger.noteSend(hazardOf('send', STEP)), [true, false, true]],
  ['a gap', (ledger) => ledger.note(hazardOf('gap', STEP)), [true, false, false]],
  ['a failure', (ledger) => ledger.note(hazardOf('failure', STEP)), [false, false, false]],
])('tells its request whether %s may be a write, is one, and has begun one', (_name, act, expected) => {
  const [request, writers] = [ledgerIn(), new Set()];
  request.writeListeners = new Set([(writer) => writers.add(writer)]);
  const run = ledgerIn(request);
  act(run);
  expect([writers.has(run), request.hasSeenWrite, request.hasBegunWrite]).toEqual(expected);
});

it('replaces a presumed write by one that was seen, and keeps that', () => {
  const ledger = ledgerIn();
  ledger.note({ ...writeHazard('a call'), isPresumed: true });
  for (const seen of ['an INSERT', 'an UPDATE']) ledger.note(writeHazard(seen));
  expect(ledger.find('write')).toMatchObject({ seen: 'an INSERT', isInDoubt: true });
});

it.each([false, true])('doubts a run that no watcher sees, with idempotent: %s', (idempotent) => {
  const request = ledgerIn();
  const run = ledgerIn(request, { idempotent, isOver: false });
  noteUnwatchedRun(run);
  expect([isInDoubt(run), request.hasWrittenSince(writesSoFar()), request.hasBegunWrite]).toEqual([
    true,
    true,
    !idempotent,
  ]);
});

it('forgets a failed step that its client tries again, and no earlier one', () => {
  const [request, earlier] = [ledgerIn(), { ...STEP }];
  request.noteFailedStep(earlier);
  const caller = ledgerIn(request);
  const run = ledgerIn(caller);
  run.noteFailedStep({ ...STEP });
  run.forgetFailedStep();
  expect([run.failedStep, caller.failedStep]).toEqual([undefined, undefined]);
  expect(request.failedStep).toBe(earlier);
});

it.each([false, true])('tells its request of a failed step with isInTransaction: %s', (isInTransaction) => {
  const request = ledgerIn();
  ledgerIn(request).noteFailedStep({ ...STEP, isInTransaction });
  expect(request.hasFailedInTransaction === true).toBe(isInTransaction);
});
