import { describe, expect, it, jest } from '@jest/globals';
import { afterTest, useFakeClock } from '../../../../libs/test-kit/src/fixtures.js';
import { FAILURE } from '../../../../libs/test-kit/src/journals.js';
import { Pacer } from './pacer.js';
import { latestFailure, mayContinue, nextCheckAt, retryOf, waitAfter } from './tries.js';

const retry = { delay: 1_000, maxDelay: 60_000, for: 600_000 };
const limit = { allowance: 'bank', waitMs: 5_000, intervalMs: 100 };
const stepOf = ({ ageMs = 0, ...fields }) => ({
  since: Date.now() - ageMs,
  tries: 0,
  turns: 0,
  wasInDoubt: false,
  ...fields,
});

useFakeClock();

it.each([
  [undefined, retry],
  [{ for: 5 }, { ...retry, for: 5 }],
  [{ delay: 90_000 }, { ...retry, delay: 90_000, maxDelay: 90_000 }],
])("puts a tool's retry settings %j over the queue's", (own, expected) => {
  expect(retryOf({ queue: { retry: own } }, { settings: { retry } })).toEqual(expected);
});

describe('the wait after a failure', () => {
  /** With the jitter at the middle of its range. */
  function waitOf(step, failure, queue?) {
    const random = jest.spyOn(Math, 'random').mockReturnValue(0.5);
    afterTest(() => random.mockRestore());
    const { until, turn, ...rest } = waitAfter({ queue }, stepOf(step), failure, {
      settings: { retry },
      pacer: new Pacer(),
    });
    return { ...rest, ms: until && until - Date.now(), hasTurn: turn && true };
  }

  it.each([
    ['doubles with each try', { tries: 2 }, {}, { ms: 4_200 }],
    ['is as long as the dependency asked', {}, { retryAfterMs: 9_000 }, { ms: 9_000 }],
    ['is spread wider after a refusal', {}, { isRefused: true }, { ms: 1_500 }],
    ['grows with the age of a job that is refused', { ageMs: 80_000 }, { isRefused: true }, { ms: 15_000 }],
    ['may end just as retry.for does', { ageMs: 591_000 }, { retryAfterMs: 9_000 }, { ms: 9_000 }],
    ['may not end later', { ageMs: 591_001 }, { retryAfterMs: 9_000 }, { gaveUp: 'out-of-time' }],
    [
      "is excused under the tool's own limit",
      { ageMs: 600_000, turns: 200 },
      { limit: { ...limit, isOwn: true } },
      { ms: 5_000, hasTurn: true, excusedMs: 5_000 },
    ],
    [
      'is not excused after a try in doubt',
      { ageMs: 600_000, wasInDoubt: true },
      { limit: { ...limit, isOwn: true } },
      { gaveUp: 'out-of-time' },
    ],
    ['is a turn under a nested limit', { turns: 199 }, { limit }, { ms: 5_000, hasTurn: true }],
    ['is a backoff after 200 such turns', { turns: 200 }, { limit }, { ms: 1_050 }],
  ])('%s', (_, step, failure, expected) => {
    expect(waitOf(step, failure)).toEqual(expected);
  });

  it('does not follow the last of maxTries, unless that try was refused', () => {
    const gaveUp = (tries, isRefused) => waitOf({ tries }, { isRefused }, { maxTries: 3 }).gaveUp;
    expect([gaveUp(1, false), gaveUp(2, false), gaveUp(2, true)]).toEqual([
      undefined,
      'max-tries',
      undefined,
    ]);
  });

  it('puts a job that has missed its turn before those that have had none', () => {
    const worker = { settings: { retry }, pacer: new Pacer() };
    const waits = [0, 0, 0, 1].map(
      (turns) => waitAfter({}, stepOf({ turns }), { limit }, worker).until - Date.now(),
    );
    expect(waits).toEqual([5_000, 5_100, 5_200, 5_000]);
  });
});

it('looks at a job that cannot start less often as it ages', () => {
  expect([0, 100_000].map((ageMs) => nextCheckAt(Date.now() - ageMs, retry) - Date.now())).toEqual([
    1_000, 5_000,
  ]);
});

it.each([
  [true, { openRun: 'lost' }, true],
  [true, { openRun: 'lost', ageMs: 600_001 }, false],
  [true, { openRun: 'lost', idempotent: false }, false],
  [false, { openRun: 'lost', idempotent: true }, false],
  [true, { wasInDoubt: true }, true],
  [false, { wasInDoubt: true }, false],
  [false, { wasInDoubt: true, callbackDueAt: 1 }, true],
  [false, {}, true],
])('with idempotent: %s, a step left as %j may go on: %s', (idempotent, step, expected) => {
  expect(mayContinue({ idempotent }, stepOf(step), retry)).toBe(expected);
});

it.each([
  [{ postponed: { failure: FAILURE } }, 'DOWN', false],
  [{ postponed: { failure: FAILURE }, wasInDoubt: true }, 'DOWN', true],
  [{ postponed: { failure: FAILURE }, openRun: 'lost' }, 'WORKER_LOST', true],
  [{ wasInDoubt: true }, 'WORKER_LOST', true],
  [{}, 'WORKER_LOST', false],
])('ends a step that is not tried again with its latest failure (%#)', (step, code, isInDoubt) => {
  expect(latestFailure({ name: 'charge' }, stepOf(step))).toMatchObject({
    error: { code },
    kind: 'system',
    isInDoubt,
  });
});
