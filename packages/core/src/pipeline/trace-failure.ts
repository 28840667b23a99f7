import { nestStatusOf } from '../errors/classify/thrown-by-app.js';
import { SystemException } from '../errors/exceptions/system.exception.js';
import type { FailureRecord } from '../errors/failure/failure-log.js';
import { firstFound } from '../errors/verdict/table.js';
import { causeChain, causeOf, isObject, read } from '../errors/verdict/thrown-value.js';
import { type Delivery, worstDelivery } from '../errors/verdict/verdict.js';
import { INTERRUPTED } from '../errors/verdict/verdicts.js';
import { processWide } from '../process/process-wide.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';

/** The reasons that cut off a nested call, with what became of its work. Someone else may be awaiting that call. */
const cutOffs = processWide('cut-offs', () => new WeakMap<object, Delivery>());

export function noteCutOff({ idempotent, delivery }: Call, reason: unknown): void {
  if (!isObject(reason)) return;
  cutOffs.set(reason, worstDelivery(cutOffs.get(reason) ?? 'not-sent', idempotent ? 'rejected' : delivery));
}

/** Finds out where a method's failure came from, if it is not the method's own. */
export function traceFailure({ call, failures }: Attempt, error: unknown): void {
  const nested = failures.find(error) ?? (isOwnWord(error) ? finalOnly(failures.latest) : undefined);
  call.passedOn = nested && { error, nested };
  if (nested) {
    call.isFinal ||= nested.isFinal;
    return;
  }

  // Another caller's abort says nothing of the dependency, and is no reason for this one to give up.
  const delivery = firstFound(causeChain(error), (link) => (isObject(link) ? cutOffs.get(link) : undefined));
  if (delivery && call.judge(error).kind !== 'business')
    call.overrule(error, { ...INTERRUPTED, delivery, countsAgainstBreaker: false });
}

function finalOnly(record: FailureRecord | undefined): FailureRecord | undefined {
  return record?.isFinal ? record : undefined;
}

/** A 5xx that the app made from nothing, as in `catch { throw new ServiceUnavailableException() }`. */
export function isOwnWord(error: unknown): boolean {
  const status = error instanceof SystemException ? error.status : (nestStatusOf(error) ?? 0);
  return status >= 500 && causeOf(error) === undefined && read(error, 'upstreamStatus') === undefined;
}
