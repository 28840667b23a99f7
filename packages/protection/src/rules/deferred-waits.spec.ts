import { describe, expect, it, jest } from '@jest/globals';
import { advance, useFakeClock } from '../../../../libs/test-kit/src/fixtures.js';
import { FreezeDetector } from './freeze-detector.js';

useFakeClock();

/** `read` sends a read to a frozen server, whose wait the detector may begin later. */
function setUp(frozenAfterMs = 5_000, probe = (_onEnd) => () => undefined) {
  const detector = new FreezeDetector(
    () => frozenAfterMs,
    (work) => work(),
  );
  const read = () => {
    const sent = {
      position: -1,
      waits: 0,
      cutAt: undefined,
      beginWait() {
        sent.waits += 1;
        detector.add({
          request: {},
          mayBeCut: true,
          probe,
          cutAsFrozen: () => (sent.cutAt = performance.now()),
        });
      },
    };
    detector.defer(sent);
    return sent;
  };
  return { detector, read };
}

it('begins a wait at once if no timer runs, and else at the next tick, with the same limit', async () => {
  const { read } = setUp();
  const first = read();
  await advance(600);
  const second = read();
  expect([first.waits, second.waits]).toEqual([1, 0]);
  await advance(10_000);
  expect([first.cutAt, second.cutAt, second.waits]).toEqual([5_000, 5_750, 1]);
});

it.each([[[0]], [[1]], [[3]], [[0, 3]], [[1, 1, 2]], [[3, 3]], [[3, 2, 1, 0]]])(
  'begins no wait for the reads %j, which were answered before the tick',
  async (answered) => {
    const { detector, read } = setUp();
    read();
    const reads = [read(), read(), read(), read()];
    for (const index of answered) detector.cancel(reads[index]);
    await advance(250);
    expect(reads.map(({ waits }) => waits)).toEqual(
      reads.map((_, index) => (answered.includes(index) ? 0 : 1)),
    );
  },
);

it.each([
  ['a tick', () => advance(250)],
  ['a stop', (detector) => detector.stop()],
])('keeps later reads when one from before %s is answered', async (_, between) => {
  const { detector, read } = setUp();
  const [, early] = [read(), read()];
  await between(detector);
  const later = [read(), read(), read()];
  detector.cancel(early);
  await advance(250);
  expect(later.map(({ waits }) => waits)).toEqual([1, 1, 1]);
});

it('begins no wait and no timer without a limit', () => {
  expect([setUp(Infinity).read().waits, jest.getTimerCount()]).toEqual([0, 0]);
});

describe('skipping ahead', () => {
  it('cuts every wait with no time passing, and leaves one timer at most', () => {
    const { detector, read } = setUp();
    const reads = [read(), read()];
    expect([detector.skipAhead(), reads.map(({ cutAt }) => cutAt), jest.getTimerCount()]).toEqual([
      true,
      [0, 0],
      1,
    ]);
  });

  it('cuts nothing if nothing waits, or if the server answers its probes', () => {
    const { detector, read } = setUp(5_000, (onEnd) => (onEnd(), () => undefined));
    expect(detector.skipAhead()).toBe(false);
    const slow = read();
    expect([detector.skipAhead(), slow.cutAt]).toEqual([false, undefined]);
  });
});

it('keeps its timer while reads keep coming, and for one tick after the last', async () => {
  const { detector, read } = setUp();
  detector.add({})();
  for (let tick = 0; tick < 3; tick++) {
    const sent = read();
    detector.cancel(sent);
    await advance(250);
    expect([sent.waits, jest.getTimerCount()]).toEqual([0, 1]);
  }
  await advance(250);
  expect(jest.getTimerCount()).toBe(0);
});

it.each([
  [5_000, 250],
  [60_000, undefined],
])('with a limit of %d ms, gives %s as the rough time after 300 ms', async (frozenAfterMs, roughTime) => {
  const { detector, read } = setUp(frozenAfterMs);
  read();
  await advance(300);
  expect(detector.roughTime).toBe(roughTime);
  detector.stop();
  expect(detector.roughTime).toBeUndefined();
});
