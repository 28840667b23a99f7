import { KEY_IN_USE, mayMeanKeyInUse } from '../../../errors/src/internal.js';
import { contextOf, runInScope } from '../context/scope.js';
import { deliveryOf, noteFailure, noteSuccess } from '../effects/ledger/proof.js';
import { Waits } from '../effects/ledger/waits.js';
import type { CallEvent } from '../events/event-bus.js';
import type { Attempt } from './attempt.js';
import { traceFailure } from './trace-failure.js';
import { freeCaller } from './waiting.js';

/** The end of the pipeline: runs the method once, in the attempt's scope. */
export function runMethod(attempt: Attempt): Promise<unknown> {
  const { call } = attempt;
  const loss = call.request?.lease?.loss();
  if (loss) call.root.abort({ reason: loss, cause: 'signal', isInherited: false });
  attempt.hold();
  if (attempt.aborted) {
    attempt.settle();
    attempt.release();
    return Promise.reject(attempt.aborted.reason);
  }

  const startedAt = call.now();
  for (let each: Attempt | undefined = attempt; each; each = each.outer) each.startedAt ??= startedAt;
  attempt.number = ++call.attempts;
  attempt.ledger.waits = new Waits();
  call.markStarted();

  return new Promise((resolve, reject) => {
    let hasOutcome = false;
    let stopWaiting: (() => void) | undefined;
    const fail = (error: unknown): void => {
      if (hasOutcome) return;
      hasOutcome = true;
      stopWaiting?.();
      noteFailedRun(attempt, error);
      reject(error);
    };
    const onValue = (value: unknown): void => {
      if (attempt.aborted && mayHaveStoppedEarly(attempt)) fail(attempt.aborted.reason);
      stopWaiting?.();
      if (hasOutcome) call.options?.onLateResult?.(value);
      else noteSuccessfulRun(attempt);
      hasOutcome = true;
      attempt.release();
      resolve(value);
    };
    const onError = (error: unknown): void => {
      fail(attempt.aborted ? attempt.aborted.reason : error);
      attempt.release();
    };

    attempt.onAbort((reason) => {
      if (!hasOutcome) stopWaiting = freeCaller(attempt, () => fail(reason));
    });
    try {
      // An ORM's query starts when it is resolved, so that too happens in the attempt's scope.
      runInScope(attempt, () => Promise.resolve(attempt.work.run(attempt))).then(onValue, onError);
    } catch (error) {
      onError(error);
    }
  });
}

/** A method that heeds its signal may return with half its work done, which its caller must not commit. */
function mayHaveStoppedEarly({ hasTakenSignal, call }: Attempt): boolean {
  return hasTakenSignal && !call.callersTransactions.wasCommittedByCall;
}

function noteSuccessfulRun(attempt: Attempt): void {
  const { call, number } = attempt;
  attempt.settle();
  noteSuccess(attempt.ledger, call.operation.unseenWork);
  for (const transaction of attempt.transactions ?? []) transaction.moveTo(contextOf(call.origin));
  if (call.isObserved)
    call.emit<CallEvent>({ type: 'attempt', attempt: number, elapsedMs: attempt.elapsedMs });
}

function noteFailedRun(attempt: Attempt, error: unknown): void {
  const { call, ledger, aborted, number, elapsedMs } = attempt;
  attempt.settle();
  attempt.failure = { error };
  call.passedOn = undefined;
  if (!aborted) traceFailure(attempt, error);
  if (call.isKeyedRepeat && mayMeanKeyInUse(error)) call.overrule(error, KEY_IN_USE);

  const verdict = call.classify(error);
  noteFailure(ledger, error, verdict, aborted !== undefined);
  call.noteDelivery(aborted ? 'unknown' : deliveryOf(ledger, verdict));
  const kind = aborted?.cause === 'policy' ? 'cancelled' : call.kindOf(error);
  call.emit<CallEvent>({ type: 'attempt', attempt: number, elapsedMs, failure: { error, kind } });
}
