import { expect, it } from '@jest/globals';
import { hazardOf } from './hazard.js';
import { Ledger, NO_CALL, writesSoFar } from './ledger.js';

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
