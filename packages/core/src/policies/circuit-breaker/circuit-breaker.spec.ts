import { describe, expect, it, jest } from '@jest/globals';
import fc from 'fast-check';
import {
  advance,
  failureOf,
  gate,
  hang,
  outage,
  quiet,
  sleep,
  useFakeClock,
  watch,
} from '../../../../../libs/test-kit/src/fixtures.js';
import {
  BusinessException,
  CircuitOpenException,
  createPolicy,
  UpstreamException,
} from 'nestjs-breakwater/core';

useFakeClock();

const succeed = () => 'ok';
const fail = () => Promise.reject(outage());
const notFound = () => Promise.reject(UpstreamException.fromResponse(new Response(null, { status: 404 })));
const declined = () => Promise.reject(new BusinessException('CARD_DECLINED', 'Declined'));
const bug = () => Promise.reject(new TypeError('x'));

function breaker(circuitBreaker = {}, others = {}) {
  const policy = createPolicy({ circuitBreaker, logger: quiet, ...others });
  const changes = [];
  policy.onEvent((event) => event.type === 'circuit' && changes.push(event.to));
  return {
    changes,
    execute: policy.execute,
    circuit: () => policy.snapshot().circuits[0],
    state: () => policy.snapshot().circuits[0].state,
    async run(work, times = 1) {
      for (let count = 0; count < times; count++) await policy.execute(work).catch(() => undefined);
    },
  };
}

async function halfOpen(options = {}, others = {}) {
  const subject = breaker({ consecutiveFailures: 1, openFor: '5s', ...options }, others);
  await subject.run(fail);
  await advance(5_000);
  return subject;
}

describe('while closed', () => {
  it('with a minimum of 4 at 50%, is opened by a failure, and never by a success', async () => {
    const { run, state } = breaker({ minimumCalls: 4 });
    await run(fail, 3);
    expect(state()).toBe('closed');
    await run(succeed);
    expect(state()).toBe('closed');
    await run(fail);
    expect(state()).toBe('open');
  });

  it.each([0, 1_000])(
    'with no options opens at the tenth failure in a row, after %i successes',
    async (successes) => {
      const { run, state } = breaker();
      await run(succeed, successes);
      await run(fail, 9);
      expect(state()).toBe('closed');
      await run(fail);
      expect(state()).toBe('open');
    },
  );

  it('takes ten quick failures of a dependency that often fails for bad luck, until they span a second', async () => {
    const { run, state } = breaker();
    for (let round = 0; round < 30; round++) await run(fail, 2).then(() => run(succeed));
    await run(fail, 12);
    expect(state()).toBe('closed');
    await advance(1_000);
    await run(fail);
    expect(state()).toBe('open');
  });

  it('by rate, opens after 50 failures that follow 1,000 successes', async () => {
    const { run, state } = breaker({ failureRate: 50 });
    await run(succeed, 1_000);
    await run(fail, 49);
    expect(state()).toBe('closed');
    await run(fail);
    expect(state()).toBe('open');
  });

  it('stays closed for twenty declined cards', async () => {
    const { run, circuit } = breaker();
    await run(declined, 20);
    expect(circuit()).toMatchObject({ state: 'closed', calls: 20, failures: 0 });
  });

  it('stays closed at 98% 404s, 1% successes and 1% timeouts', async () => {
    const { run, execute, changes } = breaker({}, { timeout: 10 });
    for (let round = 0; round < 20; round++) {
      await run(notFound, 98);
      await run(succeed);
      watch(execute(hang));
      await advance(10);
    }
    expect(changes).toEqual([]);
  });

  it('leaves bugs out of the count', async () => {
    const { run, circuit } = breaker();
    await run(bug, 20);
    expect(circuit()).toMatchObject({ state: 'closed', calls: 0 });
  });

  it('does not count a refusal by an inner bulkhead', async () => {
    const { run, execute, circuit } = breaker({ consecutiveFailures: 1 }, { bulkhead: { maxConcurrent: 1 } });
    watch(execute(hang));
    await run(succeed, 20);
    expect(circuit()).toMatchObject({ state: 'closed', calls: 0 });
  });

  it('forgets failures that have left a time window', async () => {
    const { run, state } = breaker({ window: '10s', minimumCalls: 4 });
    await run(fail, 3);
    await advance(10_000);
    await run(fail, 3);
    expect(state()).toBe('closed');
    await advance(8_000);
    await run(fail);
    expect(state()).toBe('open');
  });

  it.each([
    [{ slowCallAfter: '1s' }, 'open'],
    [{ slowCallAfter: '3s' }, 'closed'],
    [{ slowCallAfter: '1s', slowCallRate: 60 }, 'closed'],
    [{}, 'closed'],
  ])('with %j and half of the calls taking 2 s is %s', async (options, expected) => {
    const { run, execute, state } = breaker(options);
    await run(succeed, 5);
    for (let count = 0; count < 5; count++) watch(execute(() => sleep(2_000)));
    await advance(2_000);
    expect(state()).toBe(expected);
  });

  it.each([
    [900, 0],
    [1_000, 1],
  ])('when the total cuts an attempt off after %i ms, counts %i failures', async (total, failures) => {
    const { execute, circuit } = breaker({}, { timeout: { total } });
    watch(execute(hang));
    await advance(total);
    expect(circuit().failures).toBe(failures);
  });
});

describe('while open', () => {
  it.each([
    [undefined, 500, 10_000],
    [{ min: '1s', max: '2s' }, 1_000, 2_000],
  ])('with openFor %j stays open for a tenth of the outage, from %i to %i ms', async (openFor, min, max) => {
    const { run, circuit } = breaker({ openFor });
    // The time before the outage must not count.
    await advance(3_600_000);
    const [beganAt, shares] = [Date.now(), []];
    await run(fail, 10);
    while (Date.now() - beganAt < 200_000) {
      const openMs = circuit().nextProbeAt - Date.now();
      shares.push(openMs / Math.min(max, Math.max(min, (Date.now() - beganAt) / 10)));
      await advance(openMs);
      await run(fail);
    }
    expect(shares.filter((share) => Math.abs(share - 1) > 0.205)).toEqual([]);
    expect(new Set(shares).size).toBeGreaterThan(10);
  });

  it('names the failure that opened it, and keeps that out of JSON', async () => {
    const { run, execute, circuit } = breaker({ consecutiveFailures: 1 });
    const error = outage();
    await run(() => Promise.reject(error));
    expect((await failureOf(execute(succeed))).cause).toBe(error);
    expect(circuit().cause).toBe(error);
    expect(JSON.stringify(circuit())).not.toContain('cause');
  });

  it('opens once when six calls in flight fail together, and half-opens on time', async () => {
    const { execute, changes } = breaker({ consecutiveFailures: 1, openFor: '5s' });
    for (let count = 0; count < 6; count++) watch(execute(() => sleep(100 + count).then(fail)));
    await advance(5_099);
    expect(changes).toEqual(['open']);
    await advance(1);
    expect(changes).toEqual(['open', 'half-open']);
  });

  it('says how long is left, and does not run the work', async () => {
    const { run, execute } = breaker({ consecutiveFailures: 1, openFor: '5s' });
    await run(fail);
    await advance(2_000);
    const work = jest.fn();
    const error = await failureOf(execute(work));
    expect(error).toBeInstanceOf(CircuitOpenException);
    expect(error.retryAfterMs).toBe(3_000);
    expect(work).not.toHaveBeenCalled();
  });
});

describe('while half-open', () => {
  it('runs three of fifty calls, and closes when all three succeed', async () => {
    const { execute, state } = await halfOpen({ probes: 3 });
    const probes = [];
    for (let count = 0; count < 50; count++) watch(execute(() => probes[probes.push(gate()) - 1].promise));
    expect(probes).toHaveLength(3);
    probes[0].open();
    probes[1].open();
    await advance();
    await expect(execute(succeed)).rejects.toBeInstanceOf(CircuitOpenException);
    expect(state()).toBe('half-open');
    probes[2].open();
    await advance();
    expect(state()).toBe('closed');
  });

  it('closes when its one probe gets a 404', async () => {
    const { run, state } = await halfOpen();
    await run(notFound);
    expect(state()).toBe('closed');
  });

  it('is not held by a probe that hangs with no timeout', async () => {
    const { run, execute, state } = await halfOpen({ probes: 1 }, { timeout: false });
    watch(execute(hang));
    await advance(5_001);
    await run(succeed);
    expect(state()).toBe('closed');
  });

  it('reopens when a probe is slow', async () => {
    const { execute, state } = await halfOpen({ slowCallAfter: 100 });
    watch(execute(() => sleep(200)));
    await advance(200);
    expect(state()).toBe('open');
  });

  it('with one slot and one probe, runs a call nested under the same name and counts it once', async () => {
    const { execute, state, circuit } = await halfOpen({ probes: 1 }, { bulkhead: { maxConcurrent: 1 } });
    await expect(execute(() => execute(succeed))).resolves.toBe('ok');
    expect(state()).toBe('closed');
    await execute(() => execute(succeed));
    expect(circuit().calls).toBe(1);
  });
});

/** The breaker as its manual describes it, with no regard for cost. */
class Model {
  constructor(settings) {
    Object.assign(this, settings, { time: 0, epoch: 0, recentRate: 0 });
    this.enter('closed');
  }

  enter(state) {
    Object.assign(this, { state, since: this.time, epoch: this.epoch + 1, results: [], admitted: 0 });
  }

  tick(ms) {
    this.time += ms;
    if (this.state === 'open' && this.time - this.since >= this.openFor) this.enter('half-open');
  }

  admit() {
    if (this.state === 'open' || (this.state === 'half-open' && this.admitted === this.probes))
      return undefined;
    this.admitted += 1;
    return this.epoch;
  }

  finish(epoch, outcome) {
    if (epoch !== this.epoch) return;
    if (this.state === 'half-open') {
      if (outcome === fail) this.enter('open');
      else if (outcome === bug) this.admitted -= 1;
      else if (this.results.push(outcome) === this.probes) this.enter('closed');
    } else if (outcome !== bug) {
      this.results.push(outcome);
      const recent = this.results.slice(-this.window);
      const rate = recent.filter((each) => each === fail).length / recent.length;
      const streak = this.results.length - 1 - this.results.findLastIndex((each) => each !== fail);
      if (outcome !== fail) return this.learn();
      if (streak === 1) this.streakBeganAt = this.time;
      const isNoChance = this.time - this.streakBeganAt >= 1_000 || this.recentRate ** streak < 1e-6;
      const opens = this.window
        ? (recent.length >= this.minimumCalls && rate >= this.failureRate / 100) ||
          streak >= this.consecutiveFailures
        : streak >= 10 && isNoChance;
      if (opens) this.enter('open');
    }
  }

  /** An answer ends a streak, whose calls then count towards the recent failure rate. */
  learn() {
    const streakBegins = this.results.slice(0, -1).findLastIndex((each) => each !== fail) + 1;
    for (const each of this.results.slice(streakBegins))
      this.recentRate += (Number(each === fail) - this.recentRate) / 20;
  }
}

const RULES = {
  'a rate': {
    outcomes: [succeed, succeed, fail, fail, declined, bug],
    length: 40,
    waits: [1, 49, 50, 100],
    settings: fc.record({
      window: fc.integer({ min: 3, max: 8 }),
      minimumCalls: fc.integer({ min: 1, max: 3 }),
      failureRate: fc.constantFrom(25, 50, 75, 100),
      consecutiveFailures: fc.option(fc.integer({ min: 1, max: 4 }), { nil: undefined }),
      probes: fc.integer({ min: 1, max: 3 }),
      openFor: fc.constantFrom(50, 100),
    }),
  },
  'the default rule': {
    outcomes: [succeed, bug, ...Array(10).fill(fail)],
    length: 150,
    waits: [1, 50, 100, 500],
    settings: fc.constant({ probes: 1, openFor: 100 }),
  },
};

it.each(Object.keys(RULES))('by %s behaves as its model under any overlapping calls', async (rule) => {
  const { outcomes, length, waits, settings } = RULES[rule];
  const step = fc.oneof(
    { weight: 4, arbitrary: fc.constant({ start: true }) },
    {
      weight: 4,
      arbitrary: fc.record({
        pick: fc.nat(),
        outcome: fc.constantFrom(...outcomes),
      }),
    },
    { weight: 2, arbitrary: fc.record({ wait: fc.constantFrom(...waits) }) },
  );
  const seen = new Set();

  const property = fc.asyncProperty(
    settings,
    fc.array(step, { minLength: length, maxLength: 2 * length }),
    async (given, steps) => {
      const [model, real, running] = [new Model(given), breaker(given), []];
      for (const { start, pick, outcome, wait } of steps) {
        if (start) {
          const [epoch, held] = [model.admit(), gate()];
          const work = jest.fn(() => held.promise.then((end) => end()));
          watch(real.execute(work));
          expect(work).toHaveBeenCalledTimes(epoch === undefined ? 0 : 1);
          if (epoch !== undefined) running.push({ epoch, held });
        } else if (outcome && running.length > 0) {
          const [{ epoch, held }] = running.splice(pick % running.length, 1);
          model.finish(epoch, outcome);
          held.open(outcome);
        }
        model.tick(wait ?? 0);
        await advance(wait);
        expect(real.state()).toBe(model.state);
      }
      real.changes.forEach((to, index) => seen.add(`${real.changes[index - 1] ?? 'closed'} to ${to}`));
      jest.clearAllTimers();
    },
  );
  await fc.assert(property, { seed: 2, numRuns: 60, endOnFailure: true });
  expect([...seen].toSorted()).toEqual([
    'closed to open',
    'half-open to closed',
    'half-open to open',
    'open to half-open',
  ]);
});

it('refuses with no stack frames, and leaves other errors theirs', async () => {
  const subject = breaker({ consecutiveFailures: 1 });
  await subject.run(fail);
  const refusal = await failureOf(subject.execute(succeed));
  expect(refusal).toBeInstanceOf(CircuitOpenException);
  expect(refusal.stack).not.toMatch(/\n\s+at /);
  expect(new Error('later').stack).toMatch(/\n\s+at /);
});
