import { setImmediate as settle } from 'node:timers/promises';
import { install } from '@sinonjs/fake-timers';

/** Lets time pass until so many milliseconds after the start. */
export type RunUntil = (at: number) => Promise<void>;

/** Runs a scene on a virtual clock that starts at 0, and with seeded chance. */
export async function inVirtualTime<Result>(
  seed: number,
  scene: (runUntil: RunUntil) => Promise<Result>,
): Promise<Result> {
  const { random } = Math;
  const clock = install({
    toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date', 'performance'],
  });
  Math.random = seeded(seed);
  try {
    return await scene(async (at) => {
      let isDue = false;
      setTimeout(() => (isDue = true), at - clock.now);
      // oxlint-disable-next-line no-unmodified-loop-condition -- the timer sets it.
      while (!isDue) await settle(clock.next());
    });
  } finally {
    Math.random = random;
    clock.uninstall();
  }
}

/** The minimal standard generator of Park and Miller. */
export function seeded(seed: number): () => number {
  let state = seed * 7_919;
  return () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
}
