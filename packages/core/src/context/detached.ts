import { currentScope, runInScope } from './scope.js';

/**
 * Runs work outside the current call: no timeout, abort or hang-up reaches it, and its requests do not count
 * as the call's writes. Use it for clean-up, or to fetch a token. The request id stays.
 */
export function detached<Result>(work: () => Result): Result {
  const scope = currentScope();
  if (!scope) return work();
  const request = scope.request && { id: scope.request.id };
  return runInScope({ request, attempt: undefined, failures: scope.failures }, work);
}
