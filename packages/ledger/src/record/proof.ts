// The one rule that retry, defer, plans, jobs and `mayRepeat` ask: a method that is not idempotent runs again
// only if all that it did is accounted for. Whatever goes unseen then costs a retry, and never a repeat.
import { type Delivery, SystemException, type Verdict } from '../../../errors/src/index.js';
import { type FullVerdict, isRetryable } from '../../../errors/src/internal.js';
import { firstFound } from '../../../platform/src/internal.js';
import { failureHazard, type Hazard, hazardOf } from './hazard.js';
import { isReadMethod } from './http-request.js';
import type { Ledger } from './ledger.js';

/** Why the method may not run again after a failure with this verdict, if it may not. */
export function hazardOfRepeating(ledger: Ledger, verdict: Verdict): Hazard | undefined {
  return settledHazard(ledger, verdict) ?? (ledger.owner.idempotent ? undefined : stepInFlight(ledger));
}

/** The same, less the steps in flight, which may yet turn out harmless. */
export function settledHazard(ledger: Ledger, verdict: Verdict): Hazard | undefined {
  const hazard = hazardToTransaction(ledger);
  if (hazard || ledger.owner.idempotent) return hazard;
  return possibleWrite(ledger) ?? failureThatMayHaveActed(ledger, verdict);
}

/** With no watchers, none of the conditions below can be shown. */
function possibleWrite(ledger: Ledger): Hazard | undefined {
  return ledger.find('unwatched') ?? harmfulStep(ledger) ?? unwatchedSend(ledger) ?? gap(ledger);
}

/** Condition 1: every watched step was harmless… */
function harmfulStep(ledger: Ledger): Hazard | undefined {
  return ledger.find('write') ?? ledger.writeInOuterTransaction;
}

/** …and none is in flight. */
function stepInFlight({ stepInFlight: step, writeInFlight }: Ledger): Hazard | undefined {
  return step && hazardOf(writeInFlight ? 'write' : 'in-flight', step);
}

/** Condition 2: it never waited while no watched step of its own was under way. */
function gap(ledger: Ledger): Hazard | undefined {
  return ledger.find('gap');
}

/** Condition 3: it sent nothing on a connection that no watcher knows, and started no child process. */
function unwatchedSend(ledger: Ledger): Hazard | undefined {
  return ledger.find('send');
}

/** Condition 4: its failure did nothing, and nor did one that it caught. */
function failureThatMayHaveActed(ledger: Ledger, verdict: Verdict): Hazard | undefined {
  return ledger.find('failure') ?? (didNothing(ledger, verdict) ? undefined : failureHazard(false));
}

/** A watched step that failed has its own entry, which says what became of the work whatever the error looks like. */
function didNothing(ledger: Ledger, { delivery, method }: Verdict): boolean {
  return delivery !== 'unknown' || isReadMethod(method) || ledger.failedStep !== undefined;
}

/** Why only the owner of the caller's transaction may handle a failure. It binds an idempotent method too. */
export function hazardToTransaction(ledger: Ledger): Hazard | undefined {
  return ledger.joined && firstFound([...ledger.joined], (transaction) => transaction.hazardTo(ledger));
}

/** The attempt did something that may have had an effect, or is writing now. */
export function mayHaveWritten(ledger: Ledger): boolean {
  return (possibleWrite(ledger) ?? ledger.writeInFlight) !== undefined;
}

/** The attempt may have had an effect, or may yet. */
export function isInDoubt(ledger: Ledger): boolean {
  return mayHaveWritten(ledger) || ledger.find('failure')?.isInDoubt === true || !!ledger.stepInFlight;
}

/** Whether the work of a failed run reached its dependencies. */
export function deliveryOf(ledger: Ledger, { delivery }: Verdict): Delivery {
  if (mayHaveWritten(ledger) || ledger.find('failure')) return 'unknown';
  return delivery === 'unknown' && ledger.failedStep?.isRequest === false ? 'rejected' : delivery;
}

/** A method begins with no watchers running, so whatever it does is in doubt. */
export function noteUnwatchedRun(ledger: Ledger): void {
  ledger.markUnwatched();
  ledger.note(hazardOf('unwatched', { seen: 'work that no watcher sees' }));
  if (!ledger.owner.idempotent) ledger.noteWriteBegun();
}

/** Records a success. Callers must assume that a method which is not idempotent wrote, unless all its work was seen. */
export function noteSuccess(ledger: Ledger, unseenWork: Hazard): void {
  const unseen = endWaits(ledger);
  if (!ledger.owner.idempotent && unseen.length > 0) ledger.note({ ...unseenWork, isPresumed: true });
  else for (const hazard of unseen) ledger.note(hazard);
}

/** Records a failure. A method that timed out or was aborted may still be running, so its error proves nothing. */
export function noteFailure(ledger: Ledger, error: unknown, verdict: FullVerdict, wasCutOff: boolean): void {
  const unseen = endWaits(ledger);
  const isCovered =
    !wasCutOff && declaresSafeToRetry(error, verdict) && unseen.some(({ kind }) => kind === 'gap');
  // The cut-off is the more useful reason, so the gap that it ended is left out.
  for (const hazard of isCovered ? [] : unseen) if (!wasCutOff || hazard.kind !== 'gap') ledger.note(hazard);
  if (wasCutOff || !didNothing(ledger, verdict))
    ledger.note(failureHazard(wasCutOff || isRetryable(verdict) || verdict.followsWork === true));
}

/** The app threw with `retryable: true` or a `delivery`, which declares the unwatched call before it safe to repeat. */
export function declaresSafeToRetry(error: unknown, { delivery }: Verdict): boolean {
  if (!(error instanceof SystemException) || delivery === 'unknown') return false;
  return error.retryable === true || error.delivery !== undefined;
}

function endWaits(ledger: Ledger): readonly Hazard[] {
  const { waits } = ledger;
  ledger.waits = undefined;
  if (!waits) return [];
  waits.endMethod();
  if (!ledger.branches?.firstPending) waits.stop();
  return waits.takeUnseen(undefined);
}
