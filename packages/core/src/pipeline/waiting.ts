import type { Attempt } from './attempt.js';

/** Waits until `begin` calls `done`, or the attempt is aborted. `begin` returns what to stop afterwards. */
export function waitFor<Value>(
  attempt: Attempt,
  begin: (done: (value: Value) => void) => readonly ((() => void) | undefined)[],
): Promise<Value> {
  if (attempt.aborted) return Promise.reject(attempt.aborted.reason);
  return new Promise((resolve, reject) => {
    const finish =
      <Outcome>(settle: (outcome: Outcome) => void) =>
      (outcome: Outcome): void => {
        attempt.interrupt = undefined;
        for (const stop of stops) stop?.();
        settle(outcome);
      };
    const stops = begin(finish<Value>(resolve));
    attempt.interrupt = finish(reject);
  });
}

/** The outcome of code that knows nothing of the attempt, or the abort's reason if that comes first. */
export function untilAborted(attempt: Attempt, outcome: unknown): Promise<unknown> {
  return new Promise((resolve, reject) => {
    attempt.interrupt = reject;
    if (attempt.aborted) reject(attempt.aborted.reason);
    Promise.resolve(outcome).then(resolve, reject);
  });
}
