import { expect, it } from '@jest/globals';
import { refused, unseenWait } from '../../../../libs/test-kit/src/fixtures.js';
import { writeHazard } from './hazard.js';
import { HttpRequest } from './http-request.js';
import { Ledger, NO_CALL } from './ledger.js';
import { noteSuccess } from './proof.js';
import { Step } from './step.js';
import { WaitTracker } from './wait-tracker.js';

/** A running method. `hasGap` ends it, and tells whether it waited for something unseen. */
function start() {
  const ledger = new Ledger(NO_CALL, undefined);
  ledger.waits = new WaitTracker();
  const begin = (kind) => new Step(ledger, { seen: kind }, kind);
  const hasGap = () => {
    noteSuccess(ledger, writeHazard('a call'));
    return ledger.find('gap') !== undefined || ledger.find('write')?.isPresumed === true;
  };
  return { ledger, begin, hasGap };
}

it.each([
  ['read', 'read', true],
  ['read', 'wait', false],
  ['effect', 'read', false],
])('beside an open %s, a %s that follows an unseen wait leaves a gap: %s', async (open, next, isGap) => {
  const { begin, hasGap } = start();
  const first = begin(open);
  await unseenWait();
  begin(next).end();
  await unseenWait();
  first.end();
  expect(hasGap()).toBe(isGap);
});

it('answers for no wait after an effect has ended', async () => {
  const { begin, hasGap } = start();
  begin('effect').end();
  begin('read');
  await unseenWait();
  begin('read');
  expect(hasGap()).toBe(true);
});

it.each([
  ['open', false],
  ['ended', true],
])('the data of an %s step leaves a gap before the next step: %s', async (state, isGap) => {
  const { begin, hasGap } = start();
  const [rows] = [begin('read'), begin('read')];
  if (state === 'ended') rows.end();
  await unseenWait();
  rows.noteProgress();
  begin('read');
  expect(hasGap()).toBe(isGap);
});

it.each([
  ['connecting', 'a later turn', false],
  ['connecting', 'the same turn', true],
  ['wait', 'a later turn', true],
])('a %s step that a timer began, and that ends in %s, leaves a gap: %s', async (kind, turn, isGap) => {
  const { begin, hasGap } = start();
  begin('read');
  await unseenWait();
  const step = begin(kind);
  if (turn === 'a later turn') await unseenWait();
  step.end();
  begin('read');
  expect(hasGap()).toBe(isGap);
});

it('records a step that fails, and none that succeeds, also when no method is running', () => {
  const ledger = new Ledger(NO_CALL, undefined);
  new Step(ledger, { seen: 'a SELECT' }, 'read').finish();
  new Step(ledger, { seen: 'an INSERT' }, 'write').finish(refused());
  expect(ledger.failedStep).toEqual({
    seen: 'an INSERT',
    mayHaveWritten: false,
    isInTransaction: false,
    isRequest: false,
  });
});

it.each([
  ['post', 'a POST'],
  ['PROPPATCH', 'an HTTP request'],
  ['GETAWAY', 'an HTTP request'],
])('names a failed %s request "%s", with its host', (method, seen) => {
  const ledger = new Ledger(NO_CALL, undefined);
  new HttpRequest(ledger, method, 'bank').onResponse(400);
  expect(ledger.failedStep).toMatchObject({ seen, target: 'bank' });
});
