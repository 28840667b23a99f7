import { Readable } from 'node:stream';
import { describe, expect, it, jest } from '@jest/globals';
import { unseenWait } from '../../../../../libs/test-kit/src/fixtures.js';
import { BUG, INTERRUPTED, UNREACHABLE } from '../../errors/verdict/verdicts.js';
import { Activity } from './activity.js';
import { DriverCall } from './driver-call.js';
import { failureHazard, graver, waitHazard, writeHazard } from './hazard.js';
import { HttpRequest } from './http-request.js';
import { Ledger } from './ledger.js';
import { hasSpentStream } from './spent-stream.js';
import { Waits } from './waits.js';

const error = new Error('failed');

/** The ledger of a run of a method, in that of its call, in that of its caller if it has one. */
function run({ idempotent = false, caller } = {}) {
  const owner = { idempotent, isOver: false };
  const root = new Ledger(owner, caller);
  return Object.assign(new Ledger(owner, root), { waits: new Waits(), root });
}

const hazardOf = (ledger, verdict = UNREACHABLE, thrown = error) =>
  ledger.hazardOfRepeating(thrown, verdict)?.reason;
const stateOf = (ledger) => [hazardOf(ledger), ledger.isInDoubt, ledger.deliveryOf(error, UNREACHABLE)];

const CLEAN = [undefined, false, 'not-sent'];
const WRITTEN = ['write-begun', true, 'unknown'];

describe('an HTTP request', () => {
  it.each([
    ['POST', 200, WRITTEN],
    ['patch', 303, WRITTEN],
    ['POST', 399, WRITTEN],
    ['POST', 408, WRITTEN],
    ['POST', 500, WRITTEN],
    ...[307, 308, 400, 499].map((status) => ['POST', status, CLEAN]),
    ...['GET', 'PUT', 'PROPPATCH', 'POSTPONE', undefined].map((method) => [method, 200, CLEAN]),
  ])('%s that is answered %i leaves %j', (method, status, expected) => {
    const caller = run();
    const ledger = run({ caller });
    const request = new HttpRequest(ledger, method);
    request.answered(status, undefined);
    request.end();
    expect([stateOf(ledger), stateOf(caller), caller.hasShownWork]).toEqual([expected, expected, true]);
  });

  it.each([
    ['failed', [true], WRITTEN],
    ['failed', [false], CLEAN],
    ['end', [], WRITTEN],
  ])('that has %s(%j) with no answer leaves %j', (ending, args, expected) => {
    const ledger = run();
    new HttpRequest(ledger, 'POST')[ending](...args);
    expect([stateOf(ledger), ledger.isBusy]).toEqual([expected, false]);
  });

  it.each([
    [200, true],
    [400, false],
  ])('with an unread answer of %i is in flight: %j', (status, isBusy) => {
    const ledger = run();
    new HttpRequest(ledger, 'GET').answered(status, undefined);
    expect(ledger.isBusy).toBe(isBusy);
  });

  it.each([
    [200, ['unseen-wait', true, 'unknown']],
    [404, ['unseen-wait', false, 'unknown']],
  ])('after an unseen wait, answered %i, leaves %j', async (status, expected) => {
    const ledger = run();
    await unseenWait();
    const request = new HttpRequest(ledger, 'GET');
    request.answered(status, undefined);
    request.end();
    expect([stateOf(ledger), ledger.waits.hasWaited, ledger.waits.hasEverWaited]).toEqual([
      expected,
      false,
      true,
    ]);
    expect(ledger.settledHazard(error, UNREACHABLE).seen).toBe('a wait that we cannot see');
  });

  it.each([
    ['gzip', false],
    ['identity', true],
    [undefined, true],
  ])('with the encoding %s is followed by a wait that counts: %j', async (encoding, counts) => {
    const ledger = run();
    const request = new HttpRequest(ledger, 'GET');
    await unseenWait();
    request.answered(200, encoding);
    request.end();
    await unseenWait();
    expect([ledger.waits.hasWaited, ledger.waits.hasEverWaited]).toEqual([counts, false]);
    // The excuse holds once.
    new Activity(ledger, 'a step', 'aside').end();
    request.end();
    await unseenWait();
    expect(ledger.waits.hasWaited).toBe(true);
  });
});

describe('a statement', () => {
  const lost = Object.assign(new Error('lost'), { code: 'ECONNRESET' });
  const refusal = Object.assign(new Error('refused'), { code: 'ECONNREFUSED' });

  it.each([
    [true, [undefined], 'write-begun'],
    [true, [lost], 'write-begun'],
    [true, [refusal, true], 'write-begun'],
    [true, [refusal], 'not-idempotent'],
    [false, [undefined], 'not-idempotent'],
    [false, [lost], undefined],
  ])('that writes: %j, and ends in %j, holds a retry back as %s', async (isWrite, ending, reason) => {
    const ledger = run();
    const statement = new DriverCall(ledger, 'a statement', isWrite);
    expect([hazardOf(ledger), ledger.hasShownWork]).toEqual([isWrite ? 'write-begun' : 'in-flight', true]);
    statement.finish(...ending);
    expect(hazardOf(ledger, INTERRUPTED, ending[0])).toBe(reason);
  });

  it.each([
    ['finish', 'not-idempotent'],
    ['finishInTransaction', undefined],
  ])('after an unseen wait, which it forgets, leaves by %s: %s', async (finish, reason) => {
    const ledger = run();
    await unseenWait();
    new DriverCall(ledger, 'a SELECT', false)[finish](lost);
    expect([hazardOf(ledger, INTERRUPTED, lost), ledger.waits.hasWaited]).toEqual([reason, false]);
  });
});

describe('work in flight', () => {
  it('is named after a write before a read, until each has ended once', () => {
    const ledger = run();
    const begun = [
      new HttpRequest(ledger, 'post'),
      new HttpRequest(ledger, 'GET'),
      new Activity(ledger, 'a step', 'aside'),
    ];
    const look = () => [ledger.hazardOfRepeating(error, UNREACHABLE)?.seen, ...stateOf(ledger)];
    expect([look(), ledger.settledHazard(error, UNREACHABLE)]).toEqual([['a POST', ...WRITTEN], undefined]);
    begun[0].failed(false);
    begun[0].end();
    expect(look()).toEqual(['an HTTP request', 'in-flight', true, 'not-sent']);
    begun[1].end();
    expect(look()).toEqual([undefined, ...CLEAN]);
  });

  it('explains a wait for as long as any of it lasts', async () => {
    const ledger = run();
    const [first, second] = [1, 2].map(() => new Activity(ledger, 'a step', 'aside'));
    first.end();
    first.end();
    await unseenWait();
    second.end();
    expect([ledger.waits.hasWaited, ledger.hasShownWork, ledger.isBusy]).toEqual([false, false, false]);
  });

  it('is asked whether it has ended, until it has', () => {
    const ledger = run();
    const poll = jest.fn(() => activity.end());
    const activity = new Activity(ledger, 'a read', 'read', poll);
    expect([ledger.isBusy, ledger.isBusy, poll.mock.calls.length]).toEqual([false, false, 1]);
  });

  it('does not hold up an idempotent method, nor does a write', () => {
    const ledger = run({ idempotent: true });
    new Activity(ledger, 'an INSERT', 'write').wrote();
    expect(hazardOf(ledger, INTERRUPTED)).toBeUndefined();
  });
});

describe('a failure with unknown delivery', () => {
  it.each([
    ...['GET', 'HEAD', 'OPTIONS', 'PUT', 'DELETE'].map((method) => [{ method }, false, undefined]),
    [{ method: 'POST' }, false, 'not-idempotent'],
    [{ followsLostConnection: true }, false, 'not-idempotent'],
    [{}, true, 'not-idempotent'],
    [{ followsLostConnection: true }, true, undefined],
  ])('with %j, after a lost transaction: %j, is held back as %s', (facts, isLost, reason) => {
    const ledger = run();
    if (isLost) ledger.hasLostTransaction = true;
    expect(hazardOf(ledger, { ...INTERRUPTED, ...facts })).toBe(reason);
  });

  it('is safe if it, or its cause, is the error of a watched statement', () => {
    const ledger = run();
    for (const thrown of [error, 'text']) ledger.explain(thrown);
    const judged = [new Error('outer', { cause: error }), new Error('other'), 'text'].map((thrown) => [
      hazardOf(ledger, INTERRUPTED, thrown),
      ledger.deliveryOf(thrown, INTERRUPTED),
    ]);
    expect(judged).toEqual([
      [undefined, 'rejected'],
      ['not-idempotent', 'unknown'],
      ['not-idempotent', 'unknown'],
    ]);
    expect([ledger.deliveryOf(error, UNREACHABLE), ledger.settledHazard('text', INTERRUPTED)]).toEqual([
      'not-sent',
      { reason: 'not-idempotent', isInDoubt: false, seen: expect.stringContaining('may have been done') },
    ]);
  });
});

describe('a nested call', () => {
  it.each([
    [{}, 'write-begun'],
    [{ isShown: true }, undefined],
    [{ isShown: true, waits: true }, 'write-begun'],
    [{ idempotent: true }, undefined],
  ])('that succeeds with %j is %s to its caller', async ({ idempotent, isShown, waits }, reason) => {
    const caller = run();
    const ledger = run({ caller, idempotent });
    if (isShown) new Activity(ledger, 'a SELECT', 'read').show().end();
    if (waits) await unseenWait();
    ledger.noteSuccess(writeHazard('a call'));
    expect(hazardOf(caller)).toBe(reason);
  });

  it.each([
    [UNREACHABLE, {}, undefined, false],
    [UNREACHABLE, { isCutOff: true }, 'not-idempotent', true],
    [INTERRUPTED, {}, 'not-idempotent', true],
    [BUG, {}, 'not-idempotent', false],
    [BUG, { waits: true }, 'not-idempotent', true],
    [INTERRUPTED, { idempotent: true }, undefined, false],
  ])(
    'that fails (%#) leaves its caller as it should',
    async (verdict, { isCutOff = false, waits, idempotent }, reason, isInDoubt) => {
      const caller = run();
      const ledger = run({ caller, idempotent });
      if (waits) await unseenWait();
      ledger.noteFailure(error, verdict, isCutOff);
      expect([hazardOf(caller), caller.isInDoubt, ledger.root.isInDoubt]).toEqual([
        reason,
        isInDoubt,
        isInDoubt || idempotent === true,
      ]);
    },
  );

  it('passes a write up through an idempotent method', () => {
    const caller = run();
    run({ caller, idempotent: true }).noteUpwards(writeHazard('an INSERT'));
    expect(hazardOf(caller)).toBe('write-begun');
  });

  it('lets go of callers that are over, and is barred with those that are not', () => {
    const outer = run();
    const caller = run({ caller: outer });
    const { root } = run({ caller });
    caller.owner.isOver = true;
    root.skipFinishedCallers();
    expect([root.chain, root.isBarred]).toEqual([[root, outer, outer.root], false]);
    outer.barred = new WeakSet();
    expect(root.isBarred).toBe(true);
    outer.owner.isOver = true;
    root.skipFinishedCallers();
    expect(root.chain).toEqual([root]);
  });
});

it('keeps the gravest hazard, and of equals the first', () => {
  const rising = [
    waitHazard(false),
    failureHazard(false),
    waitHazard(true),
    failureHazard(true),
    writeHazard('first'),
  ];
  for (const [index, hazard] of rising.entries()) {
    for (const lesser of rising.slice(0, index))
      expect([graver(lesser, hazard), graver(hazard, lesser)]).toEqual([hazard, hazard]);
  }
  expect(graver(rising[4], writeHazard('second')).seen).toBe('first');
});

it("leaves a failure to the owner of a caller's transaction that is not committed, even if idempotent", () => {
  const ledger = run({ idempotent: true });
  const transaction = (reason, isCommitted) => ({ isCommitted, hazardTo: () => reason && { reason } });
  expect(ledger.isInCallersTransaction).toBe(false);
  for (const each of [
    transaction('committed', true),
    transaction('in-transaction', false),
    transaction(undefined, false),
  ])
    ledger.join(each);
  expect([hazardOf(ledger), ledger.isInCallersTransaction, ledger.isStranded]).toEqual([
    'in-transaction',
    true,
    false,
  ]);
});

it.each([
  [(function* () {})(), true],
  [{ _released: true }, true],
  [{ readableAborted: true }, true],
  [{ httpVersion: '1.1', readableDidRead: true }, true],
  [{ body: {}, readableDidRead: true }, true],
  [{ httpVersion: '1.1', body: {}, readableDidRead: true }, false],
  [{ raw: { httpVersion: '1.1', readableDidRead: true }, body: {} }, false],
  [{ on() {}, socket: { readableDidRead: true } }, false],
  [[...Array(100).fill(0), { bodyUsed: true }], false],
])('judges whether an argument can be read again (%#)', (argument, isSpent) => {
  expect(hasSpentStream([argument])).toBe(isSpent);
});

it('knows a stream in the arguments that has been read', async () => {
  const [web, node, response] = [new Blob(['a']).stream(), Readable.from(['a']), new Response('a')];
  const spent = () =>
    [[web], [1, node], [{ body: node }], [response], [null, 'text', { a: 1 }]].map((args) =>
      hasSpentStream(args),
    );
  expect(spent()).toEqual([false, false, false, false, false]);
  await Promise.all([web.getReader().read(), node.toArray(), response.text()]);
  expect(spent()).toEqual([true, true, true, true, false]);
});
