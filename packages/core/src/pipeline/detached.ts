import { types } from 'node:util';
import { Activity } from '../effects/ledger/activity.js';
import { currentLedger, currentScope, runInScope } from './scope.js';

/**
 * Runs work outside the current call: no timeout, abort or hang-up reaches it, and nothing that it does counts
 * as the call's write. Use it for clean-up, to fetch a token, or for any harmless wait. The request id stays.
 */
export function detached<Result>(work: () => Result): Result {
  const result = outsideCall(work);
  const ledger = currentLedger();
  if (!ledger || !types.isPromise(result)) return result;

  const wait = new Activity(ledger, 'a detached step', 'aside');
  const end = (): void => wait.end();
  // A new promise keeps an unhandled rejection visible, but lacks a client's own methods, such as `json()`.
  const isPlain = result.constructor.name === 'Promise' && Object.getOwnPropertyNames(result).length === 0;
  if (isPlain) return result.finally(end) as Result;
  result.then(end, end);
  return result;
}

/** Hides work from the current call's ledger, for code that makes its own entry there. */
export function outsideCall<Result>(work: () => Result): Result {
  const scope = currentScope();
  if (!scope) return work();
  const { request, failures } = scope;
  const withoutHangUp = request && {
    id: request.id,
    lease: request.lease,
    noteAnswer: (status: number) => request.noteAnswer?.(status),
    get isAwaited() {
      return request.isAwaited;
    },
  };
  return runInScope({ request: withoutHangUp, attempt: undefined, failures }, work);
}
