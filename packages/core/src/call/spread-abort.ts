import type { Abort } from './abortable.js';
import type { Attempt } from './attempt.js';

/** Passes an attempt's abort to all that is below it, and then stops each, the innermost first. */
export function spreadAbort(top: Attempt): void {
  const [pending, reached]: [Attempt[], Attempt[]] = [[top], []];
  for (let attempt = pending.pop(); attempt; attempt = pending.pop()) {
    reached.push(attempt);
    passDown(attempt, pending);
  }
  for (const attempt of reached.toReversed()) stop(attempt);
}

function passDown(attempt: Attempt, pending: Attempt[]): void {
  const abort = attempt.aborted!;
  const pass = (inner: Attempt, given: Abort): void => {
    if (inner.aborted) return;
    inner.aborted = given;
    pending.push(inner);
  };
  attempt.settle();
  for (const root of attempt.nested ?? []) {
    if (root.call.outlivesCaller || (!root.isRunning && root.call.callersTransactions.isOpen)) continue;
    attempt.hasCutOffNested = true;
    pass(root, { ...abort, isInherited: true });
  }
  for (const fork of attempt.forks ?? []) pass(fork, abort);
}

function stop(attempt: Attempt): void {
  const { isInherited } = attempt.aborted!;
  const { call, parent } = attempt;
  // To run its caller again would multiply the runs that it has made.
  if (isInherited && !attempt.outer && (call.isFinal || call.attempts > 1)) parent?.call.markFinal();
  // What a method has returned, such as an unread body, may still depend on its signal.
  const hasReturned = attempt.number > 0 && !attempt.isRunning;
  attempt.announceAbort(!hasReturned);
  if (attempt.number === 0 || !attempt.isRunning) return;
  for (let each: Attempt | undefined = attempt; each; each = each.outer)
    for (const observer of each.observers ?? []) observer.onAbandon?.();
}
