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
        attempt.offAbort(onAbort);
        for (const stop of stops) stop?.();
        settle(outcome);
      };
    const onAbort = finish(reject);
    const stops = begin(finish<Value>(resolve));
    attempt.onAbort(onAbort);
  });
}

/**
 * Calls `free` at once, unless the call runs in its caller's transaction. The caller would roll that back, and what
 * the method sent next would commit alone. Then it is called only if other code ends the transaction, and the
 * function that is returned stops waiting for that.
 */
export function freeCaller({ call }: Attempt, free: () => void): (() => void) | undefined {
  const { operation, callersTransactions } = call;
  if (!callersTransactions.isOpen) {
    free();
    return undefined;
  }
  operation.runtime.warnings.once(
    `held ${operation.name}`,
    () =>
      `${operation.name} timed out or was aborted in its caller's transaction. Its signal has fired, but the caller ` +
      'waits until it ends, so that no half of the transaction commits. Pass currentCall().signal to its clients, ' +
      'and give the database a statement timeout.',
  );
  return callersTransactions.whenEndedByOthers(free);
}

/** The outcome of code that knows nothing of the attempt, or the abort's reason if that frees the caller first. */
export function untilAborted(attempt: Attempt, outcome: unknown): Promise<unknown> {
  return new Promise((resolve, reject) => {
    let stopWaiting: (() => void) | undefined;
    const onAbort = (reason: unknown): void => void (stopWaiting = freeCaller(attempt, () => reject(reason)));
    const end = (): void => {
      stopWaiting?.();
      attempt.offAbort(onAbort);
    };
    attempt.onAbort(onAbort);
    if (attempt.aborted) onAbort(attempt.aborted.reason);
    Promise.resolve(outcome).then(
      (value) => (end(), resolve(value)),
      (error: unknown) => (end(), reject(attempt.aborted ? attempt.aborted.reason : error)),
    );
  });
}
