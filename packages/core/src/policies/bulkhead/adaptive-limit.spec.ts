import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import {
  advance,
  hang,
  quiet,
  refused,
  sleep,
  useFakeClock,
  watch,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { createPolicy } from 'nestjs-breakwater/core';

useFakeClock();

const auto = (options = {}, others = {}) =>
  createPolicy({ bulkhead: { maxConcurrent: 'auto', ...options }, timeout: '2s', logger: quiet, ...others });
const usage = (policy) => policy.snapshot().bulkheads[0];

/** Serves one request each `gapMs`, in order, and each then takes `latencyMs`. */
function dependency(gapMs, latencyMs) {
  let freeAt = 0;
  const self = {
    gapMs,
    latencyMs,
    serve() {
      const startsAt = Math.max(Date.now(), freeAt);
      freeAt = startsAt + self.gapMs;
      return sleep(startsAt - Date.now() + self.latencyMs);
    },
  };
  return self;
}

/** Makes 100 calls a second, and gives how many ended well in that time, and how many were refused. */
async function load(seconds, call) {
  const tally = { answered: 0, refused: 0 };
  for (let count = 0; count < seconds * 100; count++) {
    call().then(
      () => (tally.answered += 1),
      ({ code }) => (tally.refused += Number(code === 'SERVICE_BUSY')),
    );
    await advance(10);
  }
  return { ...tally };
}

it('falls to a few times what a dependency can serve, keeps it busy, and is lifted once it has room', async () => {
  const [policy, service] = [auto(), dependency(2, 100)];
  const call = () => policy.execute(service.serve);
  await load(5, call);
  expect(usage(policy)).toMatchObject({ maxConcurrent: 1_000, auto: { min: 1, max: 1_000 } });

  service.gapMs = 20;
  await load(25, call);
  expect(usage(policy).maxConcurrent).toBeGreaterThanOrEqual(5);
  expect(usage(policy).maxConcurrent).toBeLessThanOrEqual(20);
  expect((await load(10, call)).answered).toBeGreaterThan(470);

  service.gapMs = 2;
  await load(3, call);
  expect([usage(policy).maxConcurrent, (await load(5, call)).refused]).toEqual([1_000, 0]);
});

it('does not take refused connections for the usual latency', async () => {
  const [policy, service] = [auto(), dependency(2, 100)];
  await load(3, () => policy.execute(service.serve));
  await load(30, () => policy.execute(() => Promise.reject(refused())));
  service.gapMs = 20;
  let lowest = Infinity;
  await load(
    40,
    () => ((lowest = Math.min(lowest, usage(policy).maxConcurrent)), policy.execute(service.serve)),
  );
  expect(lowest).toBeGreaterThanOrEqual(10);
});

it('finds a queue with no timeout to go by', async () => {
  const [policy, service] = [auto({}, { timeout: undefined }), dependency(2, 100)];
  await load(3, () => policy.execute(service.serve));
  service.gapMs = 20;
  await load(60, () => policy.execute(service.serve));
  expect(usage(policy).maxConcurrent).toBeLessThanOrEqual(20);
});

it.each([300, 1_500])(
  'refuses nothing when the latency rises from 100 ms to %d, with no queue',
  async (ms) => {
    const [policy, service] = [auto(), dependency(0, 100)];
    await load(5, () => policy.execute(service.serve));
    service.latencyMs = ms;
    expect((await load(20, () => policy.execute(service.serve))).refused).toBe(0);
  },
);

describe.each([
  ['our timeout', hang],
  [
    "the client's own timeout",
    () => sleep(1_000).then(() => Promise.reject(new DOMException('', 'TimeoutError'))),
  ],
])('when every call meets %s', (_name, fail) => {
  it('falls to min, and recovers within a second, though the hung work holds its slots', async () => {
    const policy = auto({ min: 3 });
    await load(2, () => policy.execute(() => sleep(20)));
    await load(10, () => policy.execute(fail));
    expect(usage(policy).maxConcurrent).toBe(3);
    await load(1, () => policy.execute(() => sleep(20)));
    expect((await load(2, () => policy.execute(() => sleep(20)))).refused).toBe(0);
  });
});

it.each([
  ['a hang', () => hang],
  ['lasting overload', () => dependency(20, 100).serve],
])('admits a whole batch that comes after %s and a pause', async (_name, illness) => {
  const [policy, work] = [auto(), illness()];
  await load(2, () => policy.execute(() => sleep(100)));
  await load(25, () => policy.execute(work));
  expect(usage(policy).maxConcurrent).toBeLessThan(30);
  await advance(4_000);
  const batch = Promise.all(Array.from({ length: 300 }, () => policy.execute(() => sleep(100))));
  await advance(100);
  expect(await batch).toHaveLength(300);
});

it('stays in its range, never runs more than max, and leaves no waiter or slot behind', async () => {
  const stretch = fc.record({
    gapMs: fc.nat(40),
    latencyMs: fc.nat(2_500),
    seconds: fc.integer({ min: 1, max: 4 }),
  });
  const range = fc.record({
    min: fc.integer({ min: 1, max: 10 }),
    max: fc.integer({ min: 10, max: 300 }),
    maxQueue: fc.nat(20),
  });
  const property = fc.asyncProperty(
    range,
    fc.array(stretch, { maxLength: 4 }),
    async (options, stretches) => {
      const [policy, service, calls] = [auto(options), dependency(0, 0), []];
      let [running, most] = [0, 0];
      const work = () => {
        most = Math.max(most, ++running);
        return service.serve().finally(() => (running -= 1));
      };
      for (const { seconds, ...change } of stretches) {
        Object.assign(service, change);
        await load(seconds, () => calls[calls.push(policy.execute(work)) - 1]);
        expect(usage(policy).maxConcurrent).toBeGreaterThanOrEqual(options.min);
        expect(usage(policy).maxConcurrent).toBeLessThanOrEqual(options.max);
      }
      await advance(30_000);
      await Promise.allSettled(calls);
      expect(most).toBeLessThanOrEqual(options.max);
      expect(usage(policy)).toMatchObject({ running: 0, queued: 0 });
      for (let count = 0; count < options.min; count++) watch(policy.execute(() => sleep(10)));
      expect(usage(policy)).toMatchObject({ running: options.min, queued: 0 });
      await advance(10);
    },
  );
  await fc.assert(property, { seed: 27, numRuns: 25 });
});

it('reads " Auto " and bounds given as text', () => {
  expect(usage(auto({ maxConcurrent: ' Auto ', min: '2', max: '50' }))).toMatchObject({
    maxConcurrent: 50,
    auto: { min: 2, max: 50 },
  });
});

it.each([
  [{ maxConcurrent: 'automatic' }, 'use a whole number, 1 or more, or "auto"'],
  [{ min: 20, max: 10 }, 'min is 20, which is above max, 10'],
  [{ maxConcurrent: undefined, max: 10 }, "add maxConcurrent: 'auto'"],
])('names what is wrong with %j', (options, message) => {
  expect(() => auto(options)).toThrow(message);
});
