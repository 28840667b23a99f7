import { isObservable, lastValueFrom } from 'rxjs';
import type { Call, Directive } from '../../../core/src/call/call.js';
import type { Operation } from '../../../core/src/call/operation.js';
import { causeChain } from '../../../core/src/classify/thrown-value.js';
import { isRetryable } from '../../../core/src/classify/verdict.js';
import { currentScope, runInScope } from '../../../core/src/context/scope.js';
import { RefusalException } from '../../../core/src/exceptions/refusal.exception.js';
import { FailureLedger } from '../../../core/src/failure/failure-ledger.js';
import type { Ending, TaskFailure, TaskOptions } from '../../../core/src/jobs/task.js';
import type { ProvidedMethod } from './binder.js';

/** Calls the method as any caller would, so that other libraries' decorators on it run too. */
export async function invokeMethod(
  { subject, method, operation }: ProvidedMethod,
  args: readonly unknown[],
  options: TaskOptions,
): Promise<{ readonly ending: Ending; readonly call: Call | undefined }> {
  const directive: Directive = { ...options, operation };
  const { request, attempt, failures = new FailureLedger() } = currentScope() ?? {};
  try {
    const result = await runInScope({ request, attempt, failures, directive }, () => {
      const returned: unknown = Reflect.apply(
        Reflect.get(subject, method.key) as () => unknown,
        subject,
        args,
      );
      return isObservable(returned) ? lastValueFrom(returned, { defaultValue: undefined }) : returned;
    });
    return { ending: { ok: true, result }, call: directive.call };
  } catch (error) {
    return { ending: failureOf(error, operation, directive.call), call: directive.call };
  }
}

function failureOf(error: unknown, operation: Operation, call: Call | undefined): TaskFailure {
  const diagnosis = operation.runtime.diagnose(error);
  const kind = call?.aborted?.by === 'caller' ? 'cancelled' : diagnosis.kind;
  // The method succeeded, and a wrapper around it failed.
  const failedAfterwards = call !== undefined && !call.failure;
  const delivery = failedAfterwards ? 'unknown' : (call?.delivery ?? diagnosis.delivery);
  const wrote = failedAfterwards || (call?.attempt.writes ?? 0) > 0;

  const isRefusal = causeChain(error).some((link) => link instanceof RefusalException);
  // That retries were spent, here or further down, does not make a failure permanent.
  const wasWorthRetrying =
    isRetryable(diagnosis) ||
    call?.retriesSpent === true ||
    ['timeout', 'unavailable'].includes(diagnosis.category);
  const isTransient = kind === 'system' && (isRefusal || wasWorthRetrying);
  const isInDoubt =
    delivery === 'unknown' && kind !== 'business' && (isTransient || wrote || kind === 'cancelled');
  return {
    ok: false,
    error,
    kind,
    delivery,
    isTransient,
    isInDoubt,
    retryAfterMs: isRefusal ? undefined : diagnosis.retryAfterMs,
  };
}
