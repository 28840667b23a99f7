import { AsyncResource } from 'node:async_hooks';
import { processWide } from '../process/process-wide.js';

/** Node fires a longer `setTimeout` after 1 ms. */
export const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** Monotonic milliseconds. The global is read each time, so that fake timers work. */
export function now(): number {
  return performance.now();
}

const realSetTimeout = setTimeout;

export function isClockFaked(): boolean {
  return setTimeout !== realSetTimeout || 'clock' in realSetTimeout;
}

export interface ListedTimer {
  readonly dueAt: number;
  fire(): void;
}

/** While a rehearsal sets `running`, each new timer that something waits for is listed there, to be fired early. */
export const timers = processWide('timers', () => ({ running: undefined as Set<ListedTimer> | undefined }));

function startListed(running: Set<ListedTimer>, ms: number, onExpiry: () => void): () => void {
  const listed = { dueAt: now() + ms, fire: AsyncResource.bind(() => (cancel(), onExpiry())) };
  const stop = startTimer(ms, listed.fire, false);
  const cancel = (): void => (running.delete(listed), stop());
  running.add(listed);
  return cancel;
}

/** Runs `onExpiry` after any length of time, and returns the function that cancels it. */
export function startTimer(ms: number, onExpiry: () => void, keepsAlive = true): () => void {
  if (timers.running && keepsAlive) return startListed(timers.running, ms, onExpiry);
  if (ms <= MAX_TIMEOUT_MS) {
    const timer = setTimeout(onExpiry, ms);
    if (!keepsAlive) timer.unref();
    // Node keeps its list for this duration if the last timer in it was unreferenced, which saves the next call much.
    return () => clearTimeout(timer.unref());
  }
  const startRest = (): void => void (cancel = startTimer(ms - MAX_TIMEOUT_MS, onExpiry, keepsAlive));
  let cancel = startTimer(MAX_TIMEOUT_MS, startRest, keepsAlive);
  return () => cancel();
}
