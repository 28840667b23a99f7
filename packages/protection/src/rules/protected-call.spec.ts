import { describe, expect, it, jest } from '@jest/globals';
import { advance, refused, useFakeClock } from '../../../../libs/test-kit/src/fixtures.js';
import { ProtectedCall } from './protected-call.js';
import { Server } from './server.js';
import { mostCautious } from './settings.js';

useFakeClock();

const reset = () => Object.assign(new Error('failed'), { code: 'ECONNRESET', syscall: 'read' });

/** Calls to a server that has answered before and now ignores its probes. `log` has all that the callers are told. */
function setUp(options = {}) {
  const server = new Server({
    settings: mostCautious([options]),
    isClosing: false,
    outsideCallers: (work) => work(),
  });
  server.noteAnswer();
  const [log, probes, abortListeners] = [[], [], new Set()];
  const probe = (onEnd) => (probes.push(onEnd), () => undefined);
  const begin = (facts = {}, target = {}) =>
    new ProtectedCall({ kind: 'postgres', address: 'db:1', probe, ...target }, server, {
      request: {},
      mayWait: true,
      mayBeCut: true,
      mayFailAtAbort: true,
      timeLeftMs: Infinity,
      onAbort: (listener) => (abortListeners.add(listener), () => abortListeners.delete(listener)),
      notePause: () => (triesAgain) => log.push(triesAgain ? 'resumed' : 'given up'),
      noteCut: ({ code }) => log.push(`noted ${code}`),
      emit: ({ action, code }) => log.push(`${action} ${code}`),
      run: (work) => work(),
      ...facts,
    });
  const next = { retry: () => log.push('retry'), fail: () => log.push('fail') };
  const abort = (reason) => abortListeners.forEach((listener) => listener(reason));
  return { server, begin, next, log, probes, abort, abortListeners };
}

describe('a wait', () => {
  it.each(['connection', 'read'])(
    'for a %s is cut after 5 s of a freeze, with an error that names the setting',
    async (what) => {
      const { begin, log, abortListeners } = setUp();
      const errors = [];
      begin().wait(what, (error) => errors.push(error));
      await advance(5_000);
      expect(errors.map(({ message }) => message)).toEqual([
        expect.stringMatching(/postgres server at db:1 did not answer within 5.*protectClients\.frozenAfter/),
      ]);
      expect([log, abortListeners.size]).toEqual([['noted TIMEOUT', 'cut TIMEOUT'], 0]);
    },
  );

  it.each([
    ['outside a request', { request: undefined }, {}],
    ['whose request has written', { mayBeCut: false }, {}],
    ['for a server that cannot be probed', {}, { probe: undefined }],
  ])('%s outlasts a freeze', async (_, caller, target) => {
    const { begin, log, probes } = setUp();
    const end = begin(caller, target).wait('read', () => log.push('failed'));
    await advance(10_000);
    end();
    expect([log, probes]).toEqual([[], []]);
  });

  it.each([
    ['connection', true, ['timed out']],
    ['connection', false, []],
    ['read', true, []],
  ])(
    'for a %s, with mayFailAtAbort: %s, ends at an abort with %j',
    async (what, mayFailAtAbort, expected) => {
      const { begin, log, abort } = setUp();
      begin({ mayFailAtAbort }).wait(what, (reason) => log.push(reason));
      abort('timed out');
      abort('again');
      expect(log).toEqual([]);
      await advance();
      expect(log).toEqual(expected);
    },
  );

  it('is not cut if its server answers the probe', async () => {
    const { begin, log, probes } = setUp();
    begin().wait('read', () => log.push('failed'));
    await advance(4_000);
    probes[0]();
    await advance(2_000);
    expect(log).toEqual([]);
  });

  it('that ends in the tick of an abort is not cut, and leaves nothing', async () => {
    const { begin, log, abort, abortListeners, probes } = setUp();
    const end = begin().wait('connection', () => log.push('failed'));
    abort();
    end();
    await advance(2_000);
    expect([log, probes, abortListeners.size, jest.getTimerCount()]).toEqual([[], [], 0, 0]);
  });
});

describe('a pause before the next try', () => {
  it('is reported with its cause, and the ledger is told how it ends', async () => {
    const { begin, next, log } = setUp({ resendStatuses: [503] });
    begin().resend({ error: new TypeError('fetch failed', { cause: reset() }) }, next);
    await advance(100);
    begin().resend({ status: 503 }, next)();
    await advance(100);
    expect(log).toEqual(['resent ECONNRESET', 'resumed', 'retry', 'resent 503', 'given up']);
    expect([503, 502].map((status) => begin().resendsStatus(status))).toEqual([true, false]);
  });

  it('fails once, though it is aborted and its server is stopped', async () => {
    const { begin, next, log, abort, server } = setUp();
    begin().hold(refused(), next);
    abort();
    server.stop();
    await advance(100);
    expect(log).toEqual(['held ECONNREFUSED', 'given up', 'fail']);
  });

  it('is refused to a caller that has set something on a connection, and to no other', () => {
    const { begin, next } = setUp();
    const owner = {};
    for (const caller of [{ owner }, {}]) begin(caller).noteSessionState();
    const isHeld = (caller) => begin(caller).hold(refused(), next) !== undefined;
    expect([isHeld({ owner }), isHeld({ owner: {} }), isHeld({})]).toEqual([false, true, true]);
  });

  it('is refused to a read whose caller is retrying or may not wait', () => {
    const { begin, next } = setUp();
    expect(
      [{ isRetrying: true }, { mayWait: false }].map((caller) =>
        begin(caller).resend({ error: reset() }, next),
      ),
    ).toEqual([undefined, undefined]);
  });
});

describe('a server', () => {
  it('that is stopped fails its held calls, and leaves no timer', async () => {
    const { begin, next, log, server } = setUp();
    begin().wait('read', () => undefined);
    begin().hold(refused(), next);
    server.stop();
    await advance();
    expect([log.at(-1), jest.getTimerCount()]).toEqual(['fail', 0]);
  });

  it('that is reset forgets its outage and its spent resends', async () => {
    const { begin, next, server } = setUp();
    const pauses = () =>
      [begin().hold(refused(), next), begin().resend({ error: reset() }, next)].map(Boolean);
    pauses();
    await advance(3_000);
    for (let calls = 0; calls < 20; calls++) pauses();
    expect(pauses()).toEqual([false, false]);
    server.reset();
    expect(pauses()).toEqual([true, true]);
  });

  it('holds no call before its first answer', () => {
    const { server, begin, next } = setUp();
    const { target, caller } = begin();
    expect(
      new ProtectedCall(target, new Server(server.environment), caller).hold(refused(), next),
    ).toBeUndefined();
  });
});

describe("a resend's wait for a connection", () => {
  it('is given up a second after the length of a hold', async () => {
    const { begin, next, log, server } = setUp();
    begin().limitWait(next.fail);
    await advance(3_999);
    expect(log).toEqual([]);
    await advance(1);
    expect([log, server.held.size]).toEqual([['fail'], 0]);
  });

  it('is given up once at a shutdown, and never after it has ended', async () => {
    const { begin, next, log, server } = setUp();
    begin().limitWait(next.fail);
    const end = begin().limitWait(next.retry);
    server.failHeldCalls();
    end();
    await advance(0);
    expect([log, jest.getTimerCount()]).toEqual([['fail'], 0]);
  });
});
