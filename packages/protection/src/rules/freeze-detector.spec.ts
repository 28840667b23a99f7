import { expect, it, jest } from '@jest/globals';
import { advance, refused, useFakeClock } from '../../../../libs/test-kit/src/fixtures.js';
import { FreezeDetector } from './freeze-detector.js';

useFakeClock();

/** `reply` is what the server does with each probe. By default it is frozen. */
function setUp(reply = (_onEnd) => undefined, frozenAfterMs = 5_000) {
  const detector = new FreezeDetector(
    () => frozenAfterMs,
    (work) => work(),
  );
  const probes = [];
  const probe = (onEnd) => {
    const sent = { at: performance.now(), isOpen: true, onEnd };
    probes.push(sent);
    reply(onEnd);
    return () => (sent.isOpen = false);
  };
  const wait = (facts = {}) => {
    const waiting = { probe, request: {}, mayBeCut: true, cutAt: undefined, ...facts };
    waiting.end = detector.add(
      Object.assign(waiting, { cutAsFrozen: () => (waiting.cutAt = performance.now()) }),
    );
    return waiting;
  };
  const leftovers = () => [jest.getTimerCount(), probes.filter(({ isOpen }) => isOpen).length];
  return { detector, probes, wait, leftovers };
}

it('cuts each call after its own 5 s, with one probe for all, and then leaves no timer or socket', async () => {
  const { wait, probes, leftovers } = setUp();
  const first = wait();
  await advance(600);
  const second = wait();
  await advance(10_000);

  expect([first.cutAt, second.cutAt]).toEqual([5_000, 5_750]);
  expect(probes.map(({ at }) => at)).toEqual([1_000]);
  expect(leftovers()).toEqual([0, 0]);
});

it.each([
  ['answers the probe', (onEnd) => setTimeout(() => onEnd(), 1_500)],
  ['answers it at once', (onEnd) => onEnd()],
  ['refuses the probe', (onEnd) => setTimeout(() => onEnd(refused()), 1)],
  ['cannot be probed', () => JSON.parse('')],
])('never cuts a slow call on a server that %s, and probes less and less often', async (_, reply) => {
  const { wait, probes, leftovers } = setUp(reply);
  const slow = wait();
  await advance(60_000);
  expect(slow.cutAt).toBeUndefined();
  expect(probes.length).toBeLessThanOrEqual(16);

  slow.end();
  await advance(2_000);
  expect(leftovers()[0]).toBe(0);
});

it('doubles the time between answered probes up to 4 s, and closes each', async () => {
  const { wait, probes, leftovers } = setUp((onEnd) => onEnd());
  wait();
  await advance(12_000);
  expect([probes.map(({ at }) => at), leftovers()[1]]).toEqual([[1_000, 3_000, 7_000, 11_000], 0]);
});

it('probes only for a call that has itself waited a second, and gives the probe 2 s', async () => {
  const { wait, probes } = setUp();
  const written = wait({ mayBeCut: false });
  await advance(10_100);
  wait();
  await advance(1_200);
  expect(probes.map(({ at }) => at)).toEqual([11_250]);

  written.mayBeCut = true;
  await advance(3_000);
  expect(written.cutAt).toBe(13_250);
});

it('does not take the end of a probe that it has closed for an answer', async () => {
  const { wait, probes } = setUp();
  wait();
  await advance(3_000);
  const second = wait();
  await advance(4_900);
  probes[0].onEnd(refused());
  await advance(1_000);
  expect(second.cutAt).toBe(8_250);
});

it('starts no timer without a limit', () => {
  setUp(undefined, Infinity).wait();
  expect(jest.getTimerCount()).toBe(0);
});

it('takes a host that cannot be reached for silent', async () => {
  const { wait } = setUp((onEnd) => setTimeout(() => onEnd({ code: 'EHOSTUNREACH' }), 1));
  const waiting = wait();
  await advance(5_000);
  expect(waiting.cutAt).toBe(5_000);
});

it('sends no probe while other calls are answered', async () => {
  const { detector, wait, probes } = setUp();
  const slow = wait();
  for (let ms = 0; ms < 20_000; ms += 500) await (detector.noteAnswer(), advance(500));
  expect([slow.cutAt, probes]).toEqual([undefined, []]);
});

it('cuts nothing after a thaw, and lets the open probe finish', async () => {
  const { detector, wait, probes } = setUp();
  const slow = wait();
  await advance(4_900);
  detector.noteAnswer();
  await advance(500);
  expect([slow.cutAt, probes[0].isOpen]).toEqual([undefined, true]);
  probes[0].onEnd();
  expect(probes[0].isOpen).toBe(false);
});

it('neither probes for a call that may not be cut, nor cuts it', async () => {
  const { wait, probes } = setUp();
  const written = wait({ mayBeCut: false });
  await advance(10_000);
  expect(probes).toEqual([]);

  const reading = wait();
  await advance(10_000);
  expect([written.cutAt, reading.cutAt]).toEqual([undefined, 15_250]);
});

it('does not make a request wait the whole time twice, and gives every other its own', async () => {
  const { wait } = setUp();
  const { request } = wait();
  await advance(5_100);
  const [again, other] = [wait({ request }), wait()];
  await advance(10_000);
  expect([again.cutAt, other.cutAt]).toEqual([5_250, 10_250]);
});

it('replaces an unanswered probe less and less often in a long freeze', async () => {
  const { wait, probes } = setUp();
  for (let seconds = 0; seconds < 300; seconds++) await (wait(), advance(1_000));
  expect(probes.map(({ at }) => at / 1_000)).toEqual([1, 6, 16, 36, 76, 136, 196, 256]);
  expect(probes.filter(({ isOpen }) => isOpen)).toHaveLength(1);
});

it.each([
  [400, 400],
  [Infinity, undefined],
])('with a limit of %d ms, cuts at %s', async (limitMs, cutAt) => {
  const waiting = setUp(undefined, limitMs).wait();
  await advance(60_000);
  expect(waiting.cutAt).toBe(cutAt);
});

it('leaves no timer or socket when it is stopped', async () => {
  const { detector, wait, leftovers } = setUp();
  wait();
  await advance(2_000);
  expect(leftovers()).toEqual([1, 1]);
  detector.stop();
  expect(leftovers()).toEqual([0, 0]);
});
