import { expect, it, describe, jest } from '@jest/globals';
import fc from 'fast-check';
import { advance, refused, useFakeClock } from '../../../../libs/test-kit/src/fixtures.js';
import { ProtectedCall } from './protected-call.js';
import { Server } from './server.js';
import { mostCautious } from './settings.js';

useFakeClock();

const errorWith = (fields, message = 'failed') => Object.assign(new Error(message), fields);
const fromPostgres = (code) => errorWith({ code, severity: 'FATAL', routine: 'ProcessStartupPacket' });
const fromMysql = (errno, message) => errorWith({ errno, sqlState: 'HY000' }, message);
const reset = () => errorWith({ code: 'ECONNRESET', syscall: 'read' });

/** A server that has answered, and the calls of callers that may wait. */
function setUp(kind = 'postgres', options = {}) {
  const environment = {
    settings: mostCautious([options]),
    isClosing: false,
    outsideCallers: (work) => work(),
  };
  const server = new Server(environment);
  const events = [];
  server.noteAnswer();
  const begin = (facts = {}) => {
    const caller = {
      mayWait: true,
      timeLeftMs: Infinity,
      onAbort(listener) {
        caller.abort = listener;
        return () => (caller.abort = undefined);
      },
      notePause: () => () => undefined,
      emit: (event) => events.push(event),
      run: (work) => work(),
      ...facts,
    };
    return new ProtectedCall({ kind, address: 'db:1' }, server, caller);
  };

  /** Dials as an adapter does, until `isUp` or the rules give up. */
  const dial = (isUp = () => false, call = begin()) => {
    const run = { call, times: [], outcome: undefined, endedAt: undefined, cancel: undefined };
    const end = (outcome) => {
      expect(run.outcome).toBeUndefined();
      Object.assign(run, { outcome, endedAt: performance.now() });
    };
    const retry = () => {
      run.times.push(performance.now());
      if (isUp()) return (server.noteAnswer(), end('connected'));
      run.cancel = call.hold(refused(), { retry, fail: () => end('failed') });
      return run.cancel ? undefined : end('failed');
    };
    retry();
    return run;
  };

  /** Sends a read that always fails in this way. */
  const read = (failure, call = begin()) => {
    const run = { sends: 0 };
    const retry = () => {
      run.sends += 1;
      call.resend(failure, { retry, fail: () => undefined });
    };
    retry();
    return run;
  };
  return { environment, server, events, begin, dial, read };
}

const NEXT = { retry: () => undefined, fail: () => undefined };

describe('a refused connection', () => {
  it.each([
    ['postgres', {}, 3_000],
    ['mysql', {}, 3_000],
    ['http', {}, 1_000],
    ['postgres', { databaseHold: 8_000 }, 8_000],
    ['http', { httpHold: 400 }, 400],
    ['http', { httpHold: 0 }, 0],
  ])('to %s with %j is tried again for %d ms, with one event', async (kind, options, holdMs) => {
    const { dial, events } = setUp(kind, options);
    const run = dial();
    await advance(10_000);

    expect(run.outcome).toBe('failed');
    expect(run.endedAt).toBeLessThanOrEqual(holdMs);
    expect(run.endedAt).toBeGreaterThan(holdMs - 50);
    const delays = run.times.slice(1, -1).map((at, index) => at - run.times[index]);
    expect(delays.filter((ms) => ms < 49 || ms > 250)).toEqual([]);
    const held = { type: 'protection', action: 'held', server: kind, address: 'db:1', code: 'ECONNREFUSED' };
    expect(events).toEqual(holdMs ? [held] : []);
  });

  it('is held for what is left of the outage, and anew in the next one', async () => {
    const { dial, server } = setUp();
    dial();
    await advance(2_000);
    const late = dial();
    await advance(58_000);
    expect(late.endedAt).toBeLessThanOrEqual(3_000);
    expect(dial()).toMatchObject({ outcome: 'failed', times: [60_000] });

    server.noteAnswer();
    expect(dial().outcome).toBeUndefined();
  });

  it('is held no longer because timers are fired early', () => {
    const { rules } = setUp().begin();
    const delays = Array.from({ length: 100 }, () => rules.holdDelay(refused()) ?? 0);
    expect(delays.reduce((sum, ms) => sum + ms)).toBeCloseTo(3_000, -1);
  });

  it('is not tried again by all callers at the same moment', () => {
    const { begin } = setUp();
    const delays = Array.from({ length: 20 }, () => begin().rules.holdDelay(refused()));
    expect(new Set(delays).size).toBeGreaterThan(1);
  });

  it('is held no longer because other connections are answered', async () => {
    const { dial, server } = setUp();
    const run = dial();
    for (let ms = 0; ms < 3_000; ms += 100) await (server.noteAnswer(), advance(100));
    expect(run.outcome).toBe('failed');
  });

  it("is held for half of its caller's time at most", async () => {
    const { dial, begin } = setUp();
    const run = dial(undefined, begin({ timeLeftMs: 800 }));
    await advance(400);
    expect(run.outcome).toBe('failed');
    expect(run.endedAt).toBeGreaterThan(350);
    expect(begin({ timeLeftMs: 80 }).resend({ error: reset() }, NEXT)).toBeUndefined();
  });

  it('is not held for a server that has never answered', () => {
    const { dial, server } = setUp();
    server.hasAnswered = false;
    expect(dial().outcome).toBe('failed');
  });

  it.each([
    ['PostgreSQL is starting', fromPostgres('57P03'), true],
    ['MySQL is shutting down', fromMysql(1053), true],
    ['MySQL is not ready', fromMysql(3032), true],
    ['a proxy resets the login', reset(), true],
    ['both addresses of a name refuse', new AggregateError([refused(), refused()]), true],
    ['PostgreSQL is full', fromPostgres('53300'), false],
    ['MySQL is full', fromMysql(1040), false],
    ['the password is wrong', fromPostgres('28P01'), false],
    ['the certificate has expired', errorWith({ code: 'CERT_HAS_EXPIRED' }), false],
    ["the client's own timeout has passed", new Error('timeout expired'), false],
    ["the pool's queue is full", new Error('Queue limit reached.'), false],
    ['the app has ended the client', new Error('Connection terminated'), false],
    ['the error is no object', undefined, false],
  ])('when %s', (_, error, isHeld) => {
    expect(setUp().begin().hold(error, NEXT) !== undefined).toBe(isHeld);
  });

  it('is not held beyond 1,000 calls, and their recovery leaves no timer or waiter', async () => {
    const { dial, server } = setUp();
    let isUp = false;
    const runs = Array.from({ length: 1_200 }, () => dial(() => isUp));
    expect(runs.filter(({ outcome }) => outcome === 'failed')).toHaveLength(200);

    await advance(1_000);
    isUp = true;
    await advance(250);
    expect(runs.filter(({ outcome }) => outcome === 'connected')).toHaveLength(1_000);
    expect([jest.getTimerCount(), server.held.size]).toEqual([0, 0]);
  });

  it('is not tried again once its caller may no longer wait', async () => {
    const run = setUp().dial();
    run.call.caller.mayWait = false;
    await advance(100);
    expect(run).toMatchObject({ outcome: 'failed', times: [0] });
  });
});

describe('a read that has lost its connection', () => {
  it.each([
    ['a reset', { error: reset() }, 3],
    ["PostgreSQL's shutdown", { error: fromPostgres('57P01') }, 3],
    ["fetch's wrapper", { error: new TypeError('fetch failed', { cause: reset() }) }, 3],
    ['a status that the user lists', { status: 503 }, 3],
    ['that status, with a short Retry-After', { status: 503, retryAfter: '0.2' }, 3],
    ['that status, with a long Retry-After', { status: 503, retryAfter: '30' }, 1],
    ['that status, from a server that says not to retry', { status: 503, shouldRetry: 'false' }, 1],
    ['another status', { status: 502 }, 1],
    ['session state', { error: reset(), hasSessionState: true }, 1],
    ['an SDK with its own retries', { error: reset(), retriesByItself: true }, 1],
    ['a refusal, which was held already', { error: refused() }, 1],
    ['a timeout', { error: errorWith({ code: 'UND_ERR_HEADERS_TIMEOUT' }) }, 1],
    ['an abort', { error: new DOMException('aborted', 'AbortError') }, 1],
    ['an error that carries a response', { error: errorWith({ response: { status: 502 } }) }, 1],
    ['a deadlock', { error: fromPostgres('40P01') }, 1],
  ])('after %s', async (_, failure, sends) => {
    const { read, events } = setUp('http', { resendStatuses: [503] });
    const run = read(failure);
    await advance(60_000);
    expect([run.sends, events.length]).toEqual([sends, sends - 1]);
  });

  it('is sent again after no status by default', () => {
    expect(setUp('http').begin().resend({ status: 503 }, NEXT)).toBeUndefined();
  });

  it('waits as long as Retry-After says', async () => {
    const run = setUp('http', { resendStatuses: [429] }).read({ status: 429, retryAfter: '1' });
    await advance(999);
    expect(run.sends).toBe(1);
    await advance(1);
    expect(run.sends).toBe(2);
  });

  it('is not sent again once it has run for a second, not counting its wait for a connection', async () => {
    const { begin } = setUp();
    const [slow, queued] = [begin(), begin()];
    await advance(1_000);
    queued.noteSent();
    expect(slow.resend({ error: reset() }, NEXT)).toBeUndefined();
    expect(queued.resend({ error: reset() }, NEXT)).toBeDefined();
  });

  it('is sent again within a budget of 10 plus a tenth of the calls', async () => {
    const { read } = setUp('http');
    const runs = Array.from({ length: 200 }, () => read({ error: reset() }));
    await advance(1_000);
    expect(runs.reduce((sum, { sends }) => sum + sends, 0)).toBe(230);
  });
});

describe('a connection', () => {
  const OUTSIDE = { isInReadOnlyTransaction: false };

  it.each([
    ['postgres', fromPostgres('25006')],
    ['mysql', fromMysql(1290, 'The server is running with the --read-only option')],
    ['redis', new Error("READONLY You can't write against a read only replica.")],
  ])('to %s is dropped when it refuses a write, outside a READ ONLY transaction', (kind, error) => {
    const { begin, events } = setUp(kind);
    expect(begin().dropsConnection(error, { isInReadOnlyTransaction: true })).toBe(false);
    for (const other of [
      reset(),
      fromMysql(1290, 'The server is running with the --secure-file-priv option'),
    ])
      expect(begin().dropsConnection(other, OUTSIDE)).toBe(false);
    expect(begin().dropsConnection(error, OUTSIDE)).toBe(true);
    expect(events.map(({ action }) => action)).toEqual(['dropped']);
  });

  it('to Redis is dropped once a second at most, for each client', async () => {
    const { begin } = setUp('redis');
    const drops = (client = OUTSIDE) => begin().dropsConnection(new Error('READONLY replica'), client);
    expect([drops(), drops(), drops({ ...OUTSIDE })]).toEqual([true, false, true]);
    await advance(1_000);
    expect([drops(), drops()]).toEqual([true, false]);
  });

  it('to a SQL server is dropped at each refusal', () => {
    const { begin } = setUp();
    expect([1, 2].map(() => begin().dropsConnection(fromPostgres('25006'), OUTSIDE))).toEqual([true, true]);
  });

  it('may end the process with its loss only if it held a lock or a LISTEN', () => {
    const { begin, events } = setUp();
    const survives = (hasLockOrListener) => begin().survivesLoss(reset(), { hasLockOrListener });
    expect([survives(false), survives(true)]).toEqual([true, false]);
    expect(events.map(({ action }) => action)).toEqual(['reclaimed', 'reclaimed']);
  });
});

it('in any order of calls, outages, aborts and closing, each call ends once, in time, and leaves nothing', async () => {
  const action = fc.constantFrom('dial', 'dial', 'hurried', 'down', 'down', 'up', 'abort', 'cancel', 'close');
  const steps = fc.array(fc.tuple(action, fc.nat(1_500)), { minLength: 5, maxLength: 25 });
  const property = fc.asyncProperty(steps, async (plan) => {
    const { dial, begin, server, environment } = setUp();
    const runs = [];
    let isUp = true;
    const pending = () => runs.find(({ outcome }) => !outcome);
    for (const [name, ms] of plan) {
      if (name === 'up' || name === 'down') isUp = name === 'up';
      if (name === 'dial' || name === 'hurried') {
        const run = dial(() => isUp, begin({ mayWait: name === 'dial' }));
        runs.push(run);
        if (isUp) expect(run.outcome).toBe('connected');
        else if (name === 'hurried' || environment.isClosing) expect(run.outcome).toBe('failed');
      }
      const run = pending();
      if (run && name === 'abort') run.call.caller.abort();
      if (run && name === 'cancel')
        Object.assign(run, { outcome: 'cancelled', endedAt: performance.now() }).cancel();
      if (name === 'close') {
        environment.isClosing = true;
        server.failHeldCalls();
      }
      await advance(0);
      if (run && name === 'abort') expect(run.outcome).toBe('failed');
      if (name === 'close') expect(pending()).toBeUndefined();
      await advance(ms);
      if (isUp && ms >= 250) expect(pending()).toBeUndefined();
    }
    await advance(3_000);

    for (const { times, endedAt, call } of runs) {
      expect(endedAt - times[0]).toBeLessThanOrEqual(3_000);
      expect(times.at(-1)).toBeLessThanOrEqual(endedAt);
      expect(call.caller.abort).toBeUndefined();
    }
    expect([jest.getTimerCount(), server.held.size]).toEqual([0, 0]);
  });
  await fc.assert(property, { seed: 33_001, numRuns: 100 });
});
