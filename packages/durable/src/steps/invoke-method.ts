import { from, isObservable, lastValueFrom, toArray } from 'rxjs';
import type { Call, CallOptions, Operation } from '../../../core/src/internal.js';
import {
  type FullVerdict,
  isRetryable,
  limitRefusalOf,
  retryOutlookOf,
  wasRefused,
} from '../../../errors/src/internal.js';
import { hazardOfRepeating, isInDoubt } from '../../../ledger/src/internal.js';
import { isAsyncIterable } from '../../../platform/src/internal.js';
import type { Ending, TaskFailure } from './task.js';

/** A guarded method, with the instance to call it on. */
export interface BoundMethod {
  readonly subject: object;
  readonly method: { readonly key: PropertyKey };
  readonly operation: Operation;
}

/** Calls the method as any caller would, so that other libraries' decorators on it run too. */
export async function invokeMethod(
  { subject, method, operation }: BoundMethod,
  args: readonly unknown[],
  options: CallOptions,
): Promise<{ readonly ending: Ending; readonly call: Call | undefined }> {
  let call: Call | undefined;
  const invoke = (): unknown => {
    const returned: unknown = Reflect.apply(Reflect.get(subject, method.key) as () => unknown, subject, args);
    // A generator that nobody read would pass for a success without having run.
    if (isAsyncIterable(returned) && operation.spec.isStream)
      return lastValueFrom(from(returned).pipe(toArray()));
    return isObservable(returned) ? lastValueFrom(returned, { defaultValue: undefined }) : returned;
  };
  try {
    const result = await operation.withOptions(options, (made) => (call = made), invoke);
    return { ending: { ok: true, result }, call };
  } catch (error) {
    return { ending: failureOf(error, operation, call), call };
  }
}

function failureOf(error: unknown, operation: Operation, call: Call | undefined): TaskFailure {
  const verdict = (call ?? operation.runtime).classify(error);
  const kind = call?.kindOf(error) ?? verdict.kind;
  const isRefusal = wasRefused(error);

  // The app's own business error declares that the step failed cleanly. A dependency's says nothing of earlier writes.
  const isAppRejection = kind === 'business' && verdict.category === 'other';
  const effects = effectsOf(call, verdict);
  // The declaration covers only the attempt that threw it.
  const mayHaveLanded = effects.isInDoubt && (!isAppRejection || call?.earlierDelivery === 'unknown');
  const mayRepeat = operation.idempotent || effects.isSafe;
  const limit = limitRefusalOf(error);
  const outlook = retryOutlookOf({
    error,
    verdict: { ...verdict, kind },
    hasSpentRetries: call?.isFinal === true,
    isSafeToRepeat: mayRepeat,
  });
  return {
    ok: false,
    error,
    kind,
    delivery: effects.delivery,
    isTransient: outlook !== 'permanent',
    mayRepeat,
    isInDoubt: mayHaveLanded,
    retryAfterMs: isRefusal ? undefined : verdict.retryAfterMs,
    isRefused: isRefusal && !mayHaveLanded,
    limit: limit && { ...limit, isOwn: call?.attempts === 0 },
    stillRunning: call?.root.isRunning ? new Promise((onEnd) => call.root.observe({ onEnd })) : undefined,
  };
}

function effectsOf(
  call: Call | undefined,
  verdict: FullVerdict,
): Pick<TaskFailure, 'delivery' | 'isInDoubt'> & { readonly isSafe: boolean } {
  // With no failed call, another library's wrapper failed: before the method, or after it had succeeded.
  if (!call?.failure) {
    const delivery = call ? 'unknown' : verdict.delivery;
    const isSafe = delivery !== 'unknown';
    return { delivery, isSafe, isInDoubt: !isSafe && (call !== undefined || isRetryable(verdict)) };
  }
  const { ledger } = call.root;
  const isSafe = call.attempts === 0 || !hazardOfRepeating(ledger, verdict);
  return { delivery: isSafe ? call.delivery : 'unknown', isInDoubt: isInDoubt(ledger), isSafe };
}
