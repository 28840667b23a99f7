import { AsyncResource } from 'node:async_hooks';

const LONG_MS = 20_000;

/** Gives `skip(ms)`, which moves the clock and fires the long timers that are then due. Short timers stay real. */
export function installClock() {
  const [realNow, realSet, realClear] = [performance.now.bind(performance), setTimeout, clearTimeout];
  const longTimers = new Map();
  let skipped = 0;

  performance.now = () => realNow() + skipped;
  globalThis.clearTimeout = (timer) => {
    longTimers.delete(timer);
    realClear(timer);
  };
  globalThis.setTimeout = (callback, ms, ...args) => {
    if (!(ms >= LONG_MS)) return realSet(callback, ms, ...args);
    const fire = AsyncResource.bind(() => {
      clearTimeout(timer);
      callback(...args);
    });
    const timer = realSet(fire, ms);
    longTimers.set(timer, { fire, due: performance.now() + ms });
    return timer;
  };

  return function skip(ms) {
    skipped += ms;
    for (const { fire, due } of longTimers.values()) if (due <= performance.now()) fire();
  };
}
