import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { outage, refused, unseenWait } from '../../../../libs/test-kit/src/fixtures.js';
import { InfrastructureException, SystemException } from '../../../core/src/index.js';
import { classifyFully } from '../../../errors/src/classify/classify.js';
import { BUG, INTERRUPTED, UNREACHABLE } from '../../../errors/src/verdict/verdicts.js';
import { hazardOf, writeHazard } from './hazard.js';
import { BodyRead, HttpRequest } from './http-request.js';
import { Ledger } from './ledger.js';
import {
  deliveryOf,
  hazardOfRepeating,
  isInDoubt,
  noteFailure,
  noteSuccess,
  settledHazard,
} from './proof.js';
import { Step } from './step.js';
import { WaitTracker } from './wait-tracker.js';

/** The ledger of a run of a method, in that of its call, in that of its caller if it has one. */
function run({ idempotent = false, caller } = {}) {
  const owner = { idempotent, isOver: false };
  const root = new Ledger(owner, caller);
  return Object.assign(new Ledger(owner, root), { waits: new WaitTracker(), root });
}

const step = (ledger, kind, seen = 'a step') => new Step(ledger, { seen }, kind);
const kindOf = (ledger, verdict = UNREACHABLE) => hazardOfRepeating(ledger, verdict)?.kind;
const stateOf = (ledger) => [kindOf(ledger), isInDoubt(ledger), deliveryOf(ledger, UNREACHABLE)];
const SEND = hazardOf('send', { seen: 'data' });
const lost = Object.assign(new Error('lost'), { code: 'ECONNRESET' });

/** What holds a retry back once the run has failed so. */
function fail(ledger, error = refused(), wasCutOff = false) {
  noteFailure(ledger, error, classifyFully(error), wasCutOff);
  return kindOf(ledger.root, classifyFully(error));
}

const CLEAN = [undefined, false, 'not-sent'];
const WRITTEN = ['write', true, 'unknown'];

describe('condition 1', () => {
  it.each([
    ...['POST', 'patch', 'PUT', 'DELETE', 'PROPPATCH', 'GETAWAY', 'FORGET'].map((method) => [
      method,
      200,
      WRITTEN,
    ]),
    ...[303, 399, 408, 500].map((status) => ['POST', status, WRITTEN]),
    ...[307, 308, 400, 499].map((status) => ['POST', status, CLEAN]),
    ...['GET', 'head', 'OPTIONS'].map((method) => [method, 200, CLEAN]),
  ])('a %s that is answered %i leaves %j, also to its caller', (method, status, expected) => {
    const caller = run();
    const ledger = run({ caller });
    const request = new HttpRequest(ledger, method);
    request.onResponse(status);
    request.onNoResponse(true);
    expect([stateOf(ledger), stateOf(caller)]).toEqual([expected, expected]);
  });

  it.each([
    [true, WRITTEN],
    [false, CLEAN],
  ])('a POST with no answer, that may have arrived: %j, leaves %j', (mayHaveArrived, expected) => {
    const ledger = run();
    new HttpRequest(ledger, 'POST').onNoResponse(mayHaveArrived);
    expect([stateOf(ledger), ledger.failedStep.mayHaveWritten]).toEqual([expected, mayHaveArrived]);
  });

  it.each([
    ['write', undefined, 'write'],
    ['write', lost, 'write'],
    ['write', refused(), undefined],
    ['read', lost, undefined],
    ['read', undefined, undefined],
  ])('a %s that ends in %j holds a retry back as %s', (kind, error, expected) => {
    const ledger = run();
    const begun = step(ledger, kind);
    begun.finish(error);
    begun.finish();
    expect(kindOf(ledger)).toBe(expected);
  });

  it.each([
    ['read', 'in-flight'],
    ['write', 'write'],
    ['wait', 'in-flight'],
    ['connecting', 'in-flight'],
    ['closing', undefined],
    ['detached', undefined],
  ])('a %s step that has not ended is %s, and may yet turn out harmless', (kind, expected) => {
    const ledger = run();
    const begun = step(ledger, kind);
    expect([kindOf(ledger.root), settledHazard(ledger, UNREACHABLE)]).toEqual([expected, undefined]);
    expect(isInDoubt(ledger)).toBe(!!expected);
    begun.end();
    begun.end();
    expect(stateOf(ledger.root)).toEqual(CLEAN);
  });

  it('counts steps in flight at every level, however calls nest and end', () => {
    const action = fc.record({ what: fc.constantFrom('call', 'begin', 'end', 'finish'), at: fc.nat() });
    const property = fc.property(fc.array(action, { maxLength: 60 }), (actions) => {
      const [ledgers, open] = [[run()], []];
      for (const { what, at } of actions) {
        const ledger = ledgers[at % ledgers.length];
        if (what === 'call') ledgers.push(run({ caller: ledger }));
        if (what === 'begin') open.push({ ledger, begun: step(ledger, at % 2 ? 'read' : 'write') });
        if (what === 'end') open.splice(at % (open.length || 1), 1)[0]?.begun.end();
        if (what === 'finish') ledger.owner.isOver = true;
        if (what === 'finish') ledger.root.skipFinishedCallers();
        const isBusy = (each) => open.some((entry) => each.encloses(entry.ledger));
        expect(ledgers.map(({ root }) => !!root.stepInFlight)).toEqual(
          ledgers.map(({ root }) => isBusy(root)),
        );
      }
    });
    fc.assert(property, { seed: 21, numRuns: 300 });
  });
});

describe('condition 2', () => {
  it.each(['read', 'wait', 'detached', 'connecting', 'closing'])(
    'a %s step explains only its own time',
    async (kind) => {
      const [explained, before, after] = [run(), run(), run()];
      const steps = [step(explained, kind), step(explained, kind)];
      steps[0].end();
      step(after, kind).end();
      await unseenWait();
      steps[1].end();
      step(before, kind).end();
      expect([explained, before, after].map((ledger) => fail(ledger))).toEqual([undefined, 'gap', 'gap']);
    },
  );

  it('sees a wait that ends in the turn of the loop that began it', async () => {
    await new Promise((resolve) => setTimeout(resolve));
    const ledger = run();
    await new Promise(setImmediate);
    expect(fail(ledger)).toBe('gap');
  });

  it('takes ticks and microtasks for no wait', async () => {
    const ledger = run();
    for (let round = 0; round < 8; round++) await new Promise((resolve) => process.nextTick(resolve));
    expect(fail(ledger)).toBeUndefined();
  });

  it('names the steps around a gap', async () => {
    const ledger = run();
    step(ledger, 'read', 'first').end();
    await unseenWait();
    step(ledger, 'read', 'second').end();
    const gap = { reason: 'unseen-wait', after: { seen: 'first' }, before: { seen: 'second' } };
    expect(settledHazard(ledger, UNREACHABLE)).toMatchObject(gap);
  });
});

describe("the app's own word", () => {
  const word = (options) => new SystemException('DOWN', 'down', options);
  const waits = (ledger) => (ledger.noteSend(SEND), unseenWait());

  it.each([
    ['retryable', word({ retryable: true }), undefined],
    ['a safe delivery', word({ delivery: 'not-sent' }), undefined],
    ['retryable, with a cause that may have acted', word({ retryable: true, cause: lost }), 'send'],
    ['only its cause', new InfrastructureException('DOWN', 'down', { cause: refused() }), 'send'],
    ["a client's error", Object.assign(refused(), { retryable: true }), 'send'],
  ])('as %s leaves of the wait that ended in it: %s', async (_, error, expected) => {
    const ledger = run();
    await waits(ledger);
    step(ledger, 'closing').end();
    expect(fail(ledger, error)).toBe(expected);
  });

  it('does not speak for an earlier wait, or for what was sent with no wait', async () => {
    const earlier = run();
    await unseenWait();
    step(earlier, 'read').end();
    const unawaited = run();
    unawaited.noteSend(SEND);
    expect([earlier, unawaited].map((ledger) => fail(ledger, word({ retryable: true })))).toEqual([
      'gap',
      'send',
    ]);
  });
});

it('condition 3: a send counts after the method has ended too', () => {
  const ledger = run();
  expect(fail(ledger)).toBeUndefined();
  ledger.noteSend(SEND);
  expect(stateOf(ledger.root)).toEqual(['send', true, 'unknown']);
});

describe('condition 4', () => {
  it.each([
    ...['GET', 'HEAD', 'OPTIONS'].map((method) => [method, undefined]),
    ...['PUT', 'DELETE', 'POST', undefined].map((method) => [method, 'failure']),
  ])('a failure of unknown delivery, with the method %s, is held back as %s', (method, expected) => {
    expect(kindOf(run(), { ...INTERRUPTED, method })).toBe(expected);
  });

  it.each([
    ['a statement', (ledger) => step(ledger, 'read').finish(lost), undefined, 'rejected'],
    ['a GET', (ledger) => new HttpRequest(ledger, 'GET').onResponse(503), undefined, 'unknown'],
    ['a body', (ledger) => new BodyRead(ledger).finish(lost), undefined, 'unknown'],
    ['nothing', (ledger) => new HttpRequest(ledger, 'GET').onResponse(399), 'failure', 'unknown'],
  ])('any error is explained by %s that failed', (_, act, expected, delivery) => {
    const ledger = run();
    act(ledger);
    expect([fail(ledger, outage()), deliveryOf(ledger, INTERRUPTED)]).toEqual([expected, delivery]);
  });

  it('a method that was cut off may go on, whatever the error', async () => {
    const ledger = run();
    await unseenWait();
    expect([fail(ledger, refused(), true), isInDoubt(ledger)]).toEqual(['failure', true]);
  });
});

describe('a nested call', () => {
  it.each([
    [{}, undefined],
    [{ waits: true }, 'write'],
    [{ isShown: true }, undefined],
    [{ isShown: true, waits: true }, 'write'],
    [{ idempotent: true, waits: true }, undefined],
  ])('that succeeds with %j is %s to its caller', async ({ idempotent, isShown, waits }, expected) => {
    const caller = run();
    const ledger = run({ caller, idempotent });
    if (isShown) step(ledger, 'read').end();
    if (waits) await unseenWait();
    noteSuccess(ledger, writeHazard('a call'));
    expect([kindOf(caller), isInDoubt(ledger)]).toEqual([expected, !!expected || !!waits]);
  });

  it.each([
    [[UNREACHABLE], {}, undefined, false],
    [[INTERRUPTED], {}, 'failure', true],
    [[BUG], {}, 'failure', false],
    [[BUG, INTERRUPTED, BUG], {}, 'failure', true],
    [[INTERRUPTED], { idempotent: true }, undefined, false],
  ])('that fails (%#) leaves its caller as it should', (verdicts, { idempotent }, expected, inDoubt) => {
    const caller = run();
    for (const verdict of verdicts) noteFailure(run({ caller, idempotent }), lost, verdict, false);
    expect([kindOf(caller), isInDoubt(caller)]).toEqual([expected, inDoubt]);
  });

  it('passes a write up through an idempotent method, which nothing holds back itself', () => {
    const caller = run();
    const ledger = run({ caller, idempotent: true });
    step(ledger, 'write').wrote();
    expect([settledHazard(caller, UNREACHABLE).kind, kindOf(ledger, INTERRUPTED)]).toEqual([
      'write',
      undefined,
    ]);
  });
});

it("leaves a failure to the owner of a caller's transaction that is not committed, even if idempotent", () => {
  const ledger = run({ idempotent: true });
  const transaction = (kind, isCommitted) => ({ isCommitted, hazardTo: () => kind && { kind } });
  for (const each of [
    transaction('committed', true),
    transaction('transaction', false),
    transaction(undefined, false),
  ])
    ledger.join(each);
  expect(kindOf(ledger)).toBe('transaction');
});
