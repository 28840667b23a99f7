import { expect, it, jest } from '@jest/globals';
import { advance, afterTest, useFakeClock } from '../../../../libs/test-kit/src/fixtures.js';
import { newScope, runInScope } from '../../../core/src/context/scope.js';
import { outsideCall } from '../../../core/src/context/detached.js';
import { Ledger, NO_CALL } from '../../../ledger/src/internal.js';
import { ProcessProtection } from '../process/process-protection.js';

useFakeClock();

const NEXT = { retry: () => undefined, fail: () => undefined };
const LOST = { error: Object.assign(new Error('failed'), { code: 'ECONNRESET', syscall: 'read' }) };

/** `send` tracks a statement of a new request that has written nothing, to a server that ignores its probes. */
function start() {
  const protection = new ProcessProtection([]);
  const events = [];
  const runtime = {
    events: { emit: (event) => events.push(event) },
    unawaitedFailures: { expect: () => undefined },
    stateOf: () => ({}),
  };
  const app = { runtime, settings: {}, isClosing: false };
  protection.add(app);
  afterTest(() => protection.delete(app));
  const target = { kind: 'postgres', address: 'db:1', probe: jest.fn(() => () => undefined) };
  protection.noteAnswer(target);
  const send = (cut?, id?) =>
    runInScope(newScope({ id, isAwaited: true, ledger: new Ledger(NO_CALL, undefined) }), () =>
      protection.track(target, cut),
    );
  return { protection, app, target, events, send };
}

it('cuts the reads that a frozen server leaves unanswered, each in the name of its own request', async () => {
  const { send, events } = start();
  const cuts = [];
  const [, answered, slow] = ['first', 'answered', 'slow', 'last'].map((id) =>
    send(({ code }) => cuts.push([id, code, performance.now()]), id),
  );
  answered.end();
  await advance(2_000);
  slow.end();
  await advance(10_000);
  expect(cuts).toEqual([
    ['first', 'TIMEOUT', 5_000],
    ['last', 'TIMEOUT', 5_250],
  ]);
  expect([events.map(({ requestId }) => requestId), jest.getTimerCount()]).toEqual([['first', 'last'], 0]);
});

it('does not watch a write, a read outside a request, or a call of the library', () => {
  const { protection, target, send } = start();
  const cut = jest.fn();
  send();
  protection.track(target, cut);
  expect(outsideCall(() => protection.track(target, cut))).toBeUndefined();
  expect(jest.getTimerCount()).toBe(0);
});

it('times a read from when it was sent, and not from its failure', async () => {
  const { send } = start();
  const slow = send();
  await advance(1_000);
  expect([slow, send()].map(({ call }) => call.resend(LOST, NEXT) !== undefined)).toEqual([false, true]);
});

it('keeps its count of resends between failures', () => {
  const sent = start().send();
  expect([1, 2, 3].map(() => sent.call.resend(LOST, NEXT) !== undefined)).toEqual([true, true, false]);
});

it('counts each call once towards the budget for resends, whether it fails or not', () => {
  const { send } = start();
  for (let count = 0; count < 100; count++) send().end();
  const failed = Array.from({ length: 100 }, () => send().call);
  expect(failed.filter((call) => call.resend(LOST, NEXT))).toHaveLength(30);
});

it('has no call for the rules once the last app has gone', () => {
  const { protection, send, app } = start();
  const sent = send();
  protection.delete(app);
  expect(sent.call).toBeUndefined();
});
