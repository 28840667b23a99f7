import { causeChain, INTERRUPTED, isBareServerError, worstDelivery } from '../../../errors/src/internal.js';
import { firstFound, isObject } from '../../../platform/src/internal.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';
import { failureMarks } from './failure-marks.js';

const { cutOffs } = failureMarks;

export function noteCutOff({ idempotent, delivery }: Call, reason: unknown): void {
  if (!isObject(reason)) return;
  cutOffs.set(reason, worstDelivery(cutOffs.get(reason) ?? 'not-sent', idempotent ? 'rejected' : delivery));
}

/** Finds out where a method's failure came from, if it is not the method's own. */
export function traceFailure({ call, failures }: Attempt, error: unknown): void {
  const { latest } = failures;
  const nested = failures.find(error) ?? (latest?.isFinal && isBareServerError(error) ? latest : undefined);
  call.passedOn = nested && { error, nested };
  if (nested) {
    if (nested.isFinal) call.markFinal();
    return;
  }

  // Another caller's abort says nothing of the dependency, and is no reason for this one to give up.
  const delivery = firstFound(causeChain(error), (link) => (isObject(link) ? cutOffs.get(link) : undefined));
  if (delivery && call.classify(error).kind !== 'business')
    call.overrule(error, { ...INTERRUPTED, delivery, countsAgainstBreaker: false });
}
