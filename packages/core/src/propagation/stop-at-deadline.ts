import { TimeoutException } from '../../../errors/src/index.js';
import type { Call } from '../call/call.js';
import type { Deadline } from '../context/scope.js';

/**
 * Stops a call when the request's own caller gives up. A running method may still write, so it is not aborted and
 * its caller is not freed: only the waits that listen to its signal are ended. Returns the function that ends the watch.
 */
export function stopAtDeadline(call: Call, deadline: Deadline): (() => void) | undefined {
  if (mustFinish(call)) return undefined;
  return deadline.watch(() => {
    // Its fallback is running, and may write too.
    if (call.failure) return;
    const { root } = call;
    const message = `${call.operation.name} was stopped, since the request's caller has given up`;
    const reason = new TimeoutException('TIMEOUT', message, {
      delivery: root.isRunning ? 'unknown' : call.delivery,
    });
    const stop = (): void => {
      deadline.hasStoppedWork = true;
      // A service in between would otherwise try again, for a caller who has left.
      call.markFinal();
      // No fault of the dependency's, so no breaker counts it.
      root.abort({ reason, cause: 'policy', isInherited: false });
    };
    if (!root.isRunning) return stop();

    call.onMethodEnd = (hasFailed) => {
      call.onMethodEnd = undefined;
      const hasWrittenNothing = deadline.leftMs < Infinity;
      // A method that caught the interruption may have returned half a result.
      if (hasWrittenNothing && (hasFailed || deadline.hasStoppedWork)) stop();
    };
    if (root.interrupt(reason)) deadline.hasStoppedWork = true;
  });
}

/** A call in its caller's transaction may be the rollback, and nobody waits for one whose caller has ended. */
function mustFinish({ caller, root, callersTransactions }: Call): boolean {
  if (callersTransactions.isOpen || (caller && !root.parent)) return true;
  return root.find(({ call }) => call.outlivesCaller || undefined) === true;
}
