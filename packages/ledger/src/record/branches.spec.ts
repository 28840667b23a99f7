import { expect, it } from '@jest/globals';
import { refused, unseenWait } from '../../../../libs/test-kit/src/fixtures.js';
import { InfrastructureException } from '../../../core/src/index.js';
import { classifyFully } from '../../../errors/src/classify/classify.js';
import { Branches, isDetached, markDetached } from './branches.js';
import { Ledger, NO_CALL } from './ledger.js';
import { noteFailure } from './proof.js';
import { Step } from './step.js';
import { WaitTracker } from './wait-tracker.js';

const [FIRST, SECOND] = [{ seen: 'the first branch', target: 'a.ts:1' }, { seen: 'the second branch' }];
const declaredSafe = () =>
  new InfrastructureException('DOWN', 'Down', { retryable: true, delivery: 'not-sent' });

/** A method that waits in `Promise.all` for these branches. */
function waitingFor(...pending) {
  const ledger = new Ledger(NO_CALL, undefined);
  ledger.waits = new WaitTracker();
  const branches = (ledger.branches = new Branches(ledger, ledger.waits));
  for (const branch of pending) branches.add(branch);
  const begin = (kind) => new Step(ledger, { seen: 'a step' }, kind);
  const fail = (error = refused()) => noteFailure(ledger, error, classifyFully(error), false);
  return { ledger, branches, begin, fail };
}

it('is in flight under the name of its first pending branch, until all have settled', () => {
  const { ledger, branches } = waitingFor(FIRST, SECOND);
  const inFlight = () => [ledger.stepInFlight?.seen, ledger.stepInFlight?.target];
  expect(inFlight()).toEqual([FIRST.seen, FIRST.target]);
  branches.settle(FIRST);
  expect(inFlight()).toEqual([SECOND.seen, undefined]);
  branches.settle(SECOND);
  branches.settle(SECOND);
  expect([ledger.stepInFlight, ledger.find('gap'), branches.waitsWhilePending]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});

it.each([
  ['alone', () => undefined],
  ['beside a watched step', (begin) => begin('read')],
])('names a branch that succeeds after an unseen wait, %s', async (_, beside) => {
  const { ledger, branches, begin } = waitingFor(FIRST, SECOND);
  beside(begin);
  await unseenWait();
  branches.settle(SECOND);
  expect(ledger.find('gap')).toMatchObject({ branch: SECOND, reason: 'unseen-wait' });
});

it.each([
  ['an error of a client', refused, true],
  ['an exception that declares it safe', declaredSafe, false],
])('judges a branch that fails after an unseen wait with %s', async (_, makeError, hasGap) => {
  const [running, failed, error] = [waitingFor(FIRST), waitingFor(FIRST), makeError()];
  running.begin('read');
  failed.fail();
  await unseenWait();
  for (const { branches } of [running, failed]) branches.settle(FIRST, { error });
  running.fail(error);
  const branch = hasGap ? FIRST : undefined;
  expect([running, failed].map(({ ledger }) => ledger.find('gap')?.branch)).toEqual([branch, branch]);
});

it.each([
  ['read', undefined],
  ['write', FIRST],
])('lets the %s of a branch that outlives its method explain its wait', async (kind, writer) => {
  const { ledger, branches, begin, fail } = waitingFor(FIRST);
  fail();
  const step = begin(kind);
  await unseenWait();
  step.finish();
  branches.settle(FIRST);
  expect([ledger.find('gap'), ledger.find('write')?.branch, ledger.stepInFlight]).toEqual([
    undefined,
    writer,
    undefined,
  ]);
});

it('knows the promises of detached work', () => {
  expect([markDetached(Promise.resolve()), Promise.resolve(), 1].map(isDetached)).toEqual([
    true,
    false,
    false,
  ]);
});
