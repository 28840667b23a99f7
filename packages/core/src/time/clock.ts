/** Node fires a longer `setTimeout` after 1 ms. */
export const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

/** Monotonic milliseconds. The global is read each time, so that fake timers work. */
export function now(): number {
  return performance.now();
}

/** Runs `onExpiry` after any length of time, and returns the function that cancels it. */
export function startTimer(ms: number, onExpiry: () => void): () => void {
  if (ms <= LONGEST_TIMEOUT_MS) {
    const timer = setTimeout(onExpiry, ms);
    // Node keeps its list for this duration if the last timer in it was unreferenced, which saves the next call much.
    return () => clearTimeout(timer.unref());
  }
  let cancel = startTimer(LONGEST_TIMEOUT_MS, () => {
    cancel = startTimer(ms - LONGEST_TIMEOUT_MS, onExpiry);
  });
  return () => cancel();
}
