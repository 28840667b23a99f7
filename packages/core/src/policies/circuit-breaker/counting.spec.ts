import { describe, expect, it } from '@jest/globals';
import {
  advance,
  hang,
  outage,
  quiet,
  sleep,
  useFakeClock,
  watch,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { customPolicy } from '../../assembly/define-policy.js';
import { createPolicy, TimeoutException } from 'nestjs-breakwater/core';
import { createWindow } from './call-window.js';
import { Streak } from './streak.js';

useFakeClock();

const fail = () => Promise.reject(outage());

function counting(circuitBreaker = {}, others = {}) {
  const policy = createPolicy({ name: 'api', circuitBreaker, logger: quiet, ...others });
  const circuit = () => policy.snapshot().circuits[0];
  const run = (work, options) => policy.execute(work, options).catch((error) => error);
  return { ...policy, circuit, run, tally: () => [circuit().calls, circuit().failures] };
}

describe('a nested call under the same circuit', () => {
  it.each([
    ['fails, and its caller passes that on', (run, execute) => run(() => execute(fail)), [1, 1]],
    ['fails, and its caller catches that', (run) => run(() => run(fail)), [1, 1]],
    ['succeeds, and then its caller fails', (run) => run(() => run(() => 1).then(fail)), [2, 1]],
    ['has a bug, which its caller catches', (run) => run(() => run(() => null.x)), [1, 0]],
    ['has one of its own', (run) => run(() => run(() => run(fail))), [1, 1]],
  ])('that %s is counted once', async (_name, play, tally) => {
    const subject = counting();
    await play(subject.run, subject.execute);
    expect(subject.tally()).toEqual(tally);
  });

  it("that its caller's timeout cuts off is counted once", async () => {
    const { run, tally } = counting({}, { timeout: '2s' });
    void run(() => sleep(1).then(() => run(hang)));
    await advance(2_000);
    expect(tally()).toEqual([1, 1]);
  });
});

describe('an attempt that is cut off', () => {
  it("by another policy's timeout further out counts, and by its caller's signal does not", async () => {
    const [{ run, tally }, leaver] = [counting(), new AbortController()];
    watch(createPolicy({ timeout: '2s' }).execute(() => run(hang)));
    void run(hang, leaver);
    await advance(2_000);
    leaver.abort();
    await advance();
    expect(tally()).toEqual([1, 1]);
  });

  it('by a policy does not count, whatever the reason', async () => {
    const impatient = customPolicy({
      name: 'impatient',
      outside: 'circuitBreaker',
      create: () => (_call, next) => {
        const leaver = new AbortController();
        setTimeout(() => leaver.abort(new TimeoutException('TIMEOUT', 'Late')), 2_000);
        return next(leaver);
      },
    });
    const { run, tally } = counting({}, { use: [impatient()] });
    void run(hang);
    await advance(2_000);
    expect(tally()).toEqual([0, 0]);
  });
});

describe('a stream', () => {
  const streamOf = (end, firstAfterMs = 0) =>
    async function* () {
      yield await sleep(firstAfterMs);
      await sleep(5_000).then(end);
    };
  async function drain(stream) {
    while (!(await stream.next()).done);
  }

  it.each([
    [() => 1, [1, 0]],
    [fail, [1, 1]],
    [() => null.x, [0, 0]],
  ])('is counted at its end (%#)', async (end, expected) => {
    const { execute, tally } = counting();
    watch(drain(execute(streamOf(end))));
    await advance(4_000);
    expect(tally()).toEqual([0, 0]);
    await advance(2_000);
    expect(tally()).toEqual(expected);
  });

  it.each([
    [1_000, 'closed'],
    [1_001, 'open'],
  ])('with its first value after %i ms leaves a circuit that minds slow calls %s', async (ms, state) => {
    const { execute, circuit } = counting({ slowCallAfter: 1_000, minimumCalls: 1 });
    await advance(77);
    watch(drain(execute(streamOf(() => 1, ms))));
    await advance(7_000);
    expect(circuit().state === 'closed' ? 'closed' : 'open').toBe(state);
  });

  it('that is empty is a success', async () => {
    const { execute, tally } = counting();
    await drain(
      execute(async function* () {
        yield* [];
      }),
    );
    expect(tally()).toEqual([1, 0]);
  });
});

describe('a probe', () => {
  async function halfOpen(others, openFor = 1_000) {
    const subject = counting({ consecutiveFailures: 1, openFor }, others);
    await subject.run(fail);
    await advance(1_000);
    return subject;
  }

  it.each(
    [
      [{ timeout: false }, 1_000],
      [{ timeout: '1h' }, 30_000],
      [{ timeout: false }, 5_000, { min: 100, max: 5_000 }],
    ].map(([others, ms, openFor = 1_000]) => [others, ms, openFor]),
  )('that hangs under %j keeps others out for %i ms', async (others, ms, openFor) => {
    const { run } = await halfOpen(others, openFor);
    void run(hang);
    await advance(ms);
    expect(await run(() => 'ran')).toMatchObject({
      code: 'CIRCUIT_OPEN',
      message: 'The circuit "api" is half-open',
      retryAfterMs: 1_000,
    });
    await advance(1);
    expect(await run(() => 'ran')).toBe('ran');
  });

  it('that is a stream succeeds at its first value', async () => {
    const { execute, circuit } = await halfOpen();
    const stream = execute(async function* () {
      yield 'first';
      await hang();
    });
    await stream.next();
    expect(circuit().state).toBe('closed');
  });

  it('is never a hedge', async () => {
    const subject = counting(
      { consecutiveFailures: 1, openFor: 10, probes: 2 },
      { idempotent: true, hedge: { after: 10 } },
    );
    await subject.run(fail);
    await advance(10);
    let runs = 0;
    void subject.run(() => sleep(++runs * 100));
    await advance(100);
    await subject.run(() => 1);
    expect([runs, subject.circuit().state]).toEqual([1, 'closed']);
  });
});

it('lets a hedge through while it is closed, and counts only the winner', async () => {
  const { run, tally } = counting({}, { idempotent: true, hedge: { after: 10 } });
  const call = watch(run(({ attempt }) => (attempt === 1 ? hang() : 'hedge')));
  await advance(10);
  expect([call.value, tally()]).toEqual(['hedge', [1, 0]]);
});

it('keeps its cause and its next probe only while they hold', async () => {
  const { run, circuit, breaker } = counting({ consecutiveFailures: 1, openFor: '5s' });
  const look = () => [
    circuit().state,
    circuit().forced,
    circuit().cause?.name,
    circuit().nextProbeAt && circuit().nextProbeAt - Date.now(),
    circuit().calls,
  ];
  await run(fail);
  expect(look()).toEqual(['open', false, 'InfrastructureException', 5_000, 0]);
  await advance(5_000);
  expect(look()).toEqual(['half-open', false, 'InfrastructureException', undefined, 0]);
  breaker().reset();
  expect(look()).toEqual(['closed', false, undefined, undefined, 0]);
  breaker().forceOpen();
  expect(look()).toEqual(['open', true, undefined, undefined, 0]);
  const refusal = await run(() => 1);
  expect([refusal.retryAfterMs, 'cause' in refusal]).toEqual([5_000, false]);
});

it('forgets its calls at a reset or a new window, and keeps them through any other change', async () => {
  const { run, tally, configure, breaker, circuit } = counting({ window: 10 });
  await run(fail);
  breaker().reset();
  await run(fail);
  configure({ circuitBreaker: { minimumCalls: 2 } });
  expect(tally()).toEqual([1, 1]);
  configure({ circuitBreaker: { window: 20, openFor: 7_000 } });
  expect(tally()).toEqual([0, 0]);
  for (const work of [fail, fail]) await run(work);
  expect(circuit().nextProbeAt - Date.now()).toBe(7_000);
});

it('tells opossum of each outcome that counts, and its listeners of each refusal', async () => {
  const { run, breaker, onEvent } = counting({ consecutiveFailures: 1 });
  const reasons = [];
  onEvent(({ type, reason }) => type === 'rejected' && reasons.push(reason));
  for (const work of [() => 1, () => 1, () => null.x, fail, () => 1]) await run(work);
  expect([breaker().opossum.stats, reasons]).toMatchObject([
    { successes: 2, failures: 1, rejects: 1 },
    ['circuit-open'],
  ]);
});

it('ends the retries of its calls while it is open, and only then', async () => {
  const { run, breaker } = counting({}, { idempotent: true, retry: { delay: 100, jitter: 0 } });
  let runs = 0;
  const counted = () => fail(runs++);
  const call = watch(run(counted));
  await advance(10);
  breaker().forceOpen();
  await advance();
  breaker().reset();
  void run(counted);
  expect(call.state).toBe('resolved');
  await advance(1_000);
  expect(runs).toBe(4);
});

it('fails a call whose key function throws', async () => {
  const { run } = counting({ key: () => null.x });
  expect(await run(() => 1)).toBeInstanceOf(TypeError);
});

it.each([3, '1h'])('a window of %j counts failed and slow calls apart', (size) => {
  const window = createWindow(size === 3 ? { calls: 3 } : { ms: 3_600_000 });
  const tallies = [
    [true, true],
    [true, false],
    [false, true],
    [false, false],
    [false, false],
    [false, false],
  ].map(([failed, slow]) => {
    window.add(failed, slow, 0);
    const tally = window.tally(0);
    return `${tally.calls}${tally.failed}${tally.slow}`;
  });
  expect(tallies.join(' ')).toBe(size === 3 ? '111 221 322 311 301 300' : '111 221 322 422 522 622');
});

it.each([0, 1, 5, 20])(
  'after a streak of %i and an answer, takes as many failures as chance rules out',
  (earlier) => {
    const streak = new Streak();
    for (let count = 0; count < earlier; count++) streak.addFailure(0);
    streak.addAnswer();
    for (let count = 0; count < 100 && !streak.isOutage(0); count++) streak.addFailure(0);
    expect(streak.length).toBe({ 0: 10, 1: 10, 5: 10, 20: 28 }[earlier]);
  },
);

it('times a streak from its first failure', () => {
  const streak = new Streak();
  for (let count = 0; count < 100; count++) streak.addFailure(0);
  streak.addAnswer();
  for (let count = 0; count < 10; count++) streak.addFailure(5_000 + count);
  expect([streak.isOutage(5_999), streak.isOutage(6_000)]).toEqual([false, true]);
});
