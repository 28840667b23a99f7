import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { describe, expect, it, jest } from '@jest/globals';
import fc from 'fast-check';
import {
  advance,
  failureOf,
  hang,
  outage,
  quiet,
  useFakeClock,
  watch,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { hasSpentStream } from '../../../../ledger/src/arguments/spent-stream.js';
import { createPolicy, InfrastructureException, UpstreamException } from 'nestjs-breakwater/core';

const retrying = (retry = {}, others = {}) =>
  createPolicy({ retry, idempotent: true, logger: quiet, ...others });
const failing = (makeError = outage) => jest.fn(() => Promise.reject(makeError()));

describe('nested retries', () => {
  useFakeClock();
  const wrapped = (cause) =>
    Promise.reject(new InfrastructureException('OUTER', 'wrapped', { cause, retryable: true }));
  const deadlock = () => Object.assign(new Error('deadlock'), { code: '40P01', severity: 'ERROR' });

  it.each([
    ['passed on', (inner) => inner(), outage, 3],
    ['wrapped as a cause', (inner) => inner().catch(wrapped), outage, 3],
    [
      'passed through a call with no retry',
      (inner) => createPolicy({ idempotent: true }).execute(inner),
      outage,
      3,
    ],
    [
      "replaced by a fallback's own error",
      (inner) => createPolicy({ idempotent: true, fallback: failing() }).execute(inner),
      outage,
      3,
    ],
    ['a deadlock, which only the outer transaction can mend', (inner) => inner(), deadlock, 27],
  ])('three deep, with the failure %s', async (_, between, makeError, calls) => {
    const dependency = failing(makeError);
    const around = (inner) => () => retrying().execute(() => between(inner));
    const call = watch(around(around(() => retrying().execute(dependency)))());
    await advance(60_000);
    expect([call.state, dependency.mock.calls.length]).toEqual(['rejected', calls]);
  });

  it('do not multiply for a thrown value that is not an object', async () => {
    const dependency = failing(() => 'down');
    watch(
      retrying({ retryOn: () => true }).execute(() => retrying({ retryOn: () => true }).execute(dependency)),
    );
    await advance(60_000);
    expect(dependency).toHaveBeenCalledTimes(3);
  });

  it("do not multiply when the outer attempt's timeout cuts the inner retries short", async () => {
    const dependency = jest.fn(hang);
    watch(
      retrying({}, { timeout: 250 }).execute(() =>
        retrying({ delay: 0 }, { timeout: 100 }).execute(dependency),
      ),
    );
    await advance(60_000);
    expect(dependency).toHaveBeenCalledTimes(3);
  });

  it('do not mark an error object that another call throws again', async () => {
    const shared = outage();
    const dependency = failing(() => shared);
    for (let round = 0; round < 2; round++) {
      watch(retrying().execute(() => retrying().execute(dependency)));
      await advance(60_000);
    }
    watch(retrying().execute(dependency));
    await advance(60_000);
    expect(dependency).toHaveBeenCalledTimes(9);
  });
});

describe('the budget', () => {
  useFakeClock();

  async function attemptsIn(policy, { calls, gapMs, fails }) {
    const work = jest.fn(() => (fails() ? Promise.reject(outage()) : 'ok'));
    const outcomes = [];
    for (let count = 0; count < calls; count++) {
      outcomes.push(watch(policy.execute(work)));
      if (gapMs > 0 && count % 10 === 9) await advance(gapMs * 10);
    }
    await advance(5_000);
    return {
      attempts: work.mock.calls.length,
      succeeded: outcomes.filter(({ state }) => state === 'resolved').length,
    };
  }

  it.each([0, 1, 10])(
    'keeps 1,000 calls, %i ms apart, to at most 1,250 attempts in a total outage',
    async (gapMs) => {
      const { attempts } = await attemptsIn(retrying(), { calls: 1_000, gapMs, fails: () => true });
      expect(attempts).toBeGreaterThan(1_100);
      expect(attempts).toBeLessThanOrEqual(1_250);
    },
  );

  it('lets over 99.9% of calls succeed at a steady 5% of failures', async () => {
    const draws = fc.sample(fc.noBias(fc.nat(99)), { seed: 5, numRuns: 12_000 });
    const { succeeded, attempts } = await attemptsIn(retrying(), {
      calls: 10_000,
      gapMs: 10,
      fails: () => draws.pop() < 5,
    });
    expect(attempts).toBeGreaterThan(10_400);
    expect(succeeded).toBeGreaterThan(9_990);
  });

  it.each([
    [{ ratio: 0, reserve: 5 }, 105],
    [false, 300],
  ])('of %j allows %i attempts for 100 calls, and as many again 10 s later', async (budget, expected) => {
    const policy = retrying({ budget });
    for (let round = 0; round < 2; round++) {
      expect((await attemptsIn(policy, { calls: 100, gapMs: 0, fails: () => true })).attempts).toBe(expected);
      await advance(10_000);
    }
  });
});

it('takes a stream that was read to be spent, also inside an object', async () => {
  const streams = () => [Readable.from(['a']), new Blob(['a']).stream(), new Response('a')];
  expect(streams().map((stream) => hasSpentStream([stream, { stream }, Buffer.from('a')]))).toEqual([
    false,
    false,
    false,
  ]);
  for (const stream of streams()) {
    await (stream instanceof Response ? stream.text() : text(stream));
    expect([hasSpentStream([1, stream]), hasSpentStream([{ body: stream }])]).toEqual([true, true]);
  }
});

it('passes over a classifier that throws or talks nonsense, and obeys the next', async () => {
  const logger = { warn: jest.fn() };
  const classifiers = [
    (error) => error.missing.field,
    () => ({ decision: 'MAYBE' }),
    async () => ({ kind: 'business' }),
    (error) => (error.message === 'busy' ? { decision: 'RETRYABLE', delivery: 'rejected' } : undefined),
  ];
  const work = failing(() => new Error('wrapped', { cause: new Error('busy') }));
  await failureOf(createPolicy({ retry: { delay: 0 }, classifiers, logger }).execute(work));
  expect(work).toHaveBeenCalledTimes(3);
  expect(logger.warn.mock.calls.flat()).toEqual(
    [/\[0\].*threw TypeError/, /\[1\].*decision is "MAYBE"/, /\[2\].*synchronous/].map((text) =>
      expect.stringMatching(text),
    ),
  );
});

describe('a service that says that it has already retried', () => {
  useFakeClock();

  it('is asked once, also by a retryOn that takes every failure', async () => {
    const answer = new Response(null, { status: 503, headers: { 'x-should-retry': 'false' } });
    const dependency = failing(() => UpstreamException.fromResponse(answer));
    const call = watch(retrying({ retryOn: () => true }).execute(dependency));
    await advance(60_000);
    expect([call.state, dependency.mock.calls.length]).toEqual(['rejected', 1]);
  });
});
