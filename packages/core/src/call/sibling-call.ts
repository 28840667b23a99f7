import { copyOfScope } from '../context/copy-scope.js';
import { currentScope, runInScope, type Scope } from '../context/scope.js';
import type { Attempt } from './attempt.js';

interface Shutdown {
  readonly closes: object;
}

/** Whether the running code is a part of a call that the class policies of this instance already cover, or of its shutdown. */
export function isSiblingCall(instance: object | undefined): boolean {
  let scope: Scope | undefined = currentScope();
  while (scope) {
    const attempt = (scope.partOf ?? scope.attempt) as Attempt | Shutdown | undefined;
    if (attempt && 'closes' in attempt) return attempt.closes === instance;
    if (!attempt || (attempt.call.isOver && !attempt.isRunning)) return false;
    const { operation, work, origin, root } = attempt.call;
    if (operation.hasClassPolicies && work.owner?.instance === instance) return true;
    // A call that has timed out has no origin, but its method may run on.
    scope = origin ?? root.parent;
  }
  return false;
}

/** Runs a fallback so that the breaker which refused its call does not also refuse the methods that it calls. */
export function runAsPartOf<Result>(attempt: Attempt, work: () => Result): Result {
  if (!attempt.call.operation.hasClassPolicies) return work();
  return runInScope({ ...copyOfScope(), partOf: attempt }, work);
}

/** Runs a shutdown hook so that an open circuit does not refuse the methods with which it flushes and disconnects. */
export function runAsShutdownOf<Result>(instance: object, work: () => Result): Result {
  return runInScope({ ...copyOfScope(), partOf: { closes: instance } satisfies Shutdown }, work);
}
