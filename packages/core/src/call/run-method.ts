import { KEY_IN_USE, mayMeanKeyInUse } from '../../../errors/src/internal.js';
import {
  deliveryOf,
  noteFailure,
  noteSuccess,
  noteUnwatchedRun,
  WaitTracker,
} from '../../../ledger/src/internal.js';
import { contextOf, runInScope } from '../context/scope.js';
import type { CallEvent } from '../events/event-bus.js';
import type { Attempt } from './attempt.js';
import { signalIncident } from './incident-signals.js';
import { type Pending, PendingOutcome } from './outcome.js';
import { traceFailure } from './trace-failure.js';
import { freeCaller } from './waiting.js';
import type { Failure } from './work.js';

const NOW = Promise.resolve();

/** The end of the pipeline: runs the method once, in the attempt's scope. */
export function runMethod(attempt: Attempt): Pending {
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
  attempt.ledger.waits = new WaitTracker();
  if (!call.operation.runtime.watchers) noteUnwatchedRun(attempt.ledger);
  call.markStarted();

  const run = new MethodRun(attempt);
  let returned: Promise<unknown>;
  try {
    // An ORM's query starts when it is resolved, so that too happens in the attempt's scope.
    returned = runInScope(attempt, () => Promise.resolve(attempt.work.run(attempt)));
  } catch (error) {
    returned = Promise.reject(error);
  }
  returned.then(
    (value) => run.succeed(value),
    (error: unknown) => run.fail(error),
  );
  // A method that returns at once, as from a cache, has done so by then, and needs no timer and no way to be aborted.
  void NOW.then(() => run.hasOutcome || run.continueAsync());
  return run.outcome;
}

/** The outcome of one run: the method's own, or an abort's if that frees the caller first. */
class MethodRun {
  readonly outcome = new PendingOutcome();
  hasOutcome = false;
  private stopWaiting: (() => void) | undefined;

  constructor(private readonly attempt: Attempt) {}

  continueAsync(): void {
    const { attempt } = this;
    attempt.startTimer();
    // Through a promise, so that the policies hear of an abort in their own async context, and after the signal.
    void new Promise<Failure>((tell) => {
      const onAbort = (error: unknown): void => {
        if (!this.hasOutcome)
          this.stopWaiting = freeCaller(attempt, () => this.noteFailure(error) && tell({ error }));
      };
      if (attempt.aborted) onAbort(attempt.aborted.reason);
      else attempt.onAbort(onAbort);
    }).then(({ error }) => this.outcome.reject(error));
  }

  succeed(value: unknown): void {
    const { attempt } = this;
    if (!this.hasOutcome) attempt.call.onMethodEnd?.(false);
    if (
      attempt.aborted &&
      !this.hasOutcome &&
      (!attempt.call.callersTransactions.wasEverOpen || mayHaveStoppedEarly(attempt))
    ) {
      attempt.call.options?.onLateResult?.(value);
      return this.fail(attempt.aborted.reason);
    }
    this.stopWaiting?.();
    const isLate = this.hasOutcome;
    this.hasOutcome = true;
    if (isLate) attempt.call.options?.onLateResult?.(value);
    else noteSuccessfulRun(attempt);
    attempt.release();
    if (!isLate) this.outcome.resolve(value);
  }

  fail(thrown: unknown): void {
    const { attempt } = this;
    if (!this.hasOutcome) attempt.call.onMethodEnd?.(true);
    const error = attempt.aborted ? attempt.aborted.reason : thrown;
    const isOutcome = this.noteFailure(error);
    attempt.release();
    if (isOutcome) this.outcome.reject(error);
  }

  /** Returns false if the run has already settled. */
  private noteFailure(error: unknown): boolean {
    if (this.hasOutcome) return false;
    this.hasOutcome = true;
    this.stopWaiting?.();
    noteFailedRun(this.attempt, error);
    return true;
  }
}

/** A method that heeds its signal may return with half its work done, which its caller must not commit. */
function mayHaveStoppedEarly({ hasTakenSignal, call }: Attempt): boolean {
  return hasTakenSignal && !call.callersTransactions.wasCommittedByCall;
}

function noteSuccessfulRun(attempt: Attempt): void {
  const { call, number } = attempt;
  attempt.settle();
  noteSuccess(attempt.ledger, call.operation.unseenWork);
  if (attempt.transactions)
    for (const transaction of attempt.transactions) transaction.moveTo(contextOf(call.origin));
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
  // The watchers of an instance with no app may have stopped during the run.
  if (!call.operation.runtime.watchers) noteUnwatchedRun(ledger);
  noteFailure(ledger, error, verdict, aborted !== undefined);
  call.noteDelivery(aborted ? 'unknown' : deliveryOf(ledger, verdict));
  signalIncident(call.operation.runtime, { type: 'run-failed', attempt, error });
  const kind = aborted?.cause === 'policy' ? 'cancelled' : call.kindOf(error);
  call.emit<CallEvent>({ type: 'attempt', attempt: number, elapsedMs, failure: { error, kind } });
}
