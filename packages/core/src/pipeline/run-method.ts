import { Waits } from '../effects/ledger/waits.js';
import { barCallersTransactions } from '../effects/sql/transaction.js';
import { worstDelivery } from '../errors/verdict/verdict.js';
import type { Attempt } from './attempt.js';
import type { CallEvent } from './events.js';
import { runInScope } from './scope.js';
import { traceFailure } from './trace-failure.js';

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
  call.isStarting = false;

  return new Promise((resolve, reject) => {
    let hasOutcome = false;
    const fail = (error: unknown): void => {
      if (hasOutcome) return;
      hasOutcome = true;
      noteFailedRun(attempt, error);
      reject(error);
    };
    const onValue = (value: unknown): void => {
      if (hasOutcome) call.options?.onLateResult?.(value);
      else noteSuccessfulRun(attempt);
      hasOutcome = true;
      attempt.release();
      resolve(value);
    };
    const onError = (error: unknown): void => {
      fail(error);
      attempt.release();
    };

    attempt.interrupt = fail;
    try {
      Promise.resolve(runInScope(attempt, () => attempt.work.run(attempt))).then(onValue, onError);
    } catch (error) {
      onError(error);
    }
  });
}

function noteSuccessfulRun(attempt: Attempt): void {
  const { call, number } = attempt;
  attempt.settle();
  attempt.ledger.noteSuccess(call.operation.unseenWork);
  if (call.isObserved)
    call.emit<CallEvent>({ type: 'attempt', attempt: number, elapsedMs: attempt.elapsedMs });
}

function noteFailedRun(attempt: Attempt, error: unknown): void {
  const { call, ledger, aborted, number, elapsedMs } = attempt;
  attempt.settle();
  attempt.failure = { error };
  call.passedOn = undefined;
  if (aborted) barCallersTransactions(ledger);
  else traceFailure(attempt, error);

  const verdict = call.judge(error);
  ledger.noteFailure(error, verdict, aborted !== undefined);
  call.delivery = worstDelivery(call.delivery, aborted ? 'unknown' : ledger.deliveryOf(error, verdict));
  const kind = aborted?.cause === 'policy' ? 'cancelled' : call.kindOf(error);
  call.emit<CallEvent>({ type: 'attempt', attempt: number, elapsedMs, failure: { error, kind } });
}
