import { read } from '../../../platform/src/internal.js';

/** Gets the result of a client's call: with no error and its result, or with the error. */
export type Outcome = (error: unknown, result?: unknown) => void;

/** Gives a promise of the same outcome. Listening on the client's own would hide a rejection that the app ignores. */
export function whenSettled(result: unknown, outcome: Outcome): unknown {
  if (typeof read(result, 'then') !== 'function') {
    outcome(undefined, result);
    return result;
  }
  return (result as PromiseLike<unknown>).then(
    (value) => {
      outcome(undefined, value);
      return value;
    },
    (error: unknown) => {
      outcome(error || new Error('It rejected with no error'));
      throw error;
    },
  );
}

/** Runs a call that may throw synchronously, and reports such an error as its outcome. */
export function reportingThrow<Result>(outcome: Outcome | undefined, call: () => Result): Result {
  try {
    return call();
  } catch (error) {
    outcome?.(error);
    throw error;
  }
}
