import { errorClassName, isClass, nestStatusOf } from '../../../../errors/src/internal.js';
import {
  type Change,
  type FailedStep,
  FUNCTION_CALL,
  type Hazard,
  type StepName,
} from '../../../../ledger/src/internal.js';
import { isObject } from '../../../../platform/src/internal.js';
import type { Call } from '../../call/call.js';
import { CUT_OFF_RUN } from './pause.js';

interface Withholding {
  /** Undefined if the error was not recognised. */
  readonly hazard: Hazard | Change | undefined;
  readonly failedStep: FailedStep | undefined;
  readonly error: unknown;
  /** The options as the user wrote them. */
  readonly written: object;
}

/** Warns once per method and cause that a failure was not retried. The warning names the step, and only the fixes that would work. */
export function warnOfWithheldRetry({ operation }: Call, withholding: Withholding): void {
  const { hazard, failedStep, error } = withholding;
  operation.runtime.warnings.once(
    `retry-withheld ${operation.name} ${hazard?.kind} ${hazard?.seen} ${failedStep?.mayHaveWritten}`,
    () => {
      const explanation = hazard
        ? EXPLANATIONS[hazard.kind](hazard, withholding)
        : explainUnrecognised(withholding);
      return `${operation.name} failed with ${errorClassName(error)} and was not retried, because ${explanation}`;
    },
  );
}

const DETACH = 'wrap it in detached(() => …)';

type Explanation = (cause: Omit<Hazard, 'kind' | 'reason' | 'isInDoubt'>, withholding: Withholding) => string;

const EXPLANATIONS: Record<(Hazard | Change)['kind'], Explanation> = {
  argument: (argument, withholding) =>
    `${nameOf(argument)} had been changed, so a second run would not get what the first did. Change a copy of it instead. Or: ${narrowerRetry(withholding)}`,
  unchecked: (argument, withholding) =>
    `${nameOf(argument)} is too large to check for changes. Pass it in smaller parts. ${ifIdempotent(withholding)}`,
  input: (input) =>
    `${nameOf(input)} can be read only once, and may have been. Pass an array or a buffer instead.`,
  output: (output, withholding) => `it had written to ${nameOf(output)}. ${narrowerRetry(withholding)}`,
  write(write, withholding) {
    const { failedStep } = withholding;
    if (write.seen === FUNCTION_CALL.seen)
      return `it had sent ${nameOf(write)}. If that function only reads, ${DETACH}. Otherwise: ${narrowerRetry(withholding)}`;
    if (failedStep?.mayHaveWritten && nameOf(failedStep) === nameOf(write))
      return `the step that failed is a write, and may have been done: ${nameOf(write)}. ${ifIdempotent(withholding)}`;
    // Neither a commit nor a write in the caller's transaction can be taken out by itself.
    const canDetach = write.seen !== 'a COMMIT' && !failedStep?.mayHaveWritten;
    const leftRunning = write.branch ? `, while ${nameOf(write.branch)} was still running` : '';
    return `it had begun a write: ${nameOf(write)}${leftRunning}. ${narrowerRetry(withholding)}${canDetach ? ` Or, if that write does no harm twice, ${DETACH}.` : ''}`;
  },
  'in-flight'(step, withholding) {
    if (step.seen === CUT_OFF_RUN.seen)
      return `${step.seen} had not ended, and may yet write. Pass currentCall().signal to your client. ${ifIdempotent(withholding)}`;
    if (step.seen === 'a branch of Promise.race')
      return `${nameOf(step)} had not ended, and may yet write. If it is only a timer, ${DETACH}, or use @Timeout().`;
    return `${nameOf(step)} that it began had not ended. Await all that it starts, as Promise.allSettled does, or give each step its own @Retry().`;
  },
  send: (send, withholding) =>
    `it had ${send.seen.startsWith('data') ? 'sent' : 'started'} ${nameOf(send)}. ${forUnwatched(withholding)}`,
  gap({ after, before, branch }, withholding) {
    const place = branch
      ? [`in ${nameOf(branch)}`]
      : [after && `after ${nameOf(after)}`, before ? `before ${nameOf(before)}` : 'just before it failed'];
    return `of a wait that we cannot see, ${place.filter(Boolean).join(' and ')}, which may have been a write. ${forUnwatched(withholding)}`;
  },
  failure: (_failure, withholding) => `the work may have been done. ${ifIdempotent(withholding)}`,
  unwatched: (_run, withholding) =>
    `nothing is watched, as under watch: false or Node's permission model. ${ifIdempotent(withholding)}`,
  transaction: (step) =>
    `of ${nameOf(step)} in its caller's transaction. Put @Retry() on the method that runs the whole transaction.`,
};

/** A host or a table may come from input, so only its plain characters are written. */
function nameOf({ seen, target }: StepName): string {
  return target ? `${seen} (${target.slice(0, 100).replace(/[^\w.:/[\]-]/g, '?')})` : seen;
}

function ifIdempotent({ written }: Withholding): string {
  return `Only if running the whole method twice does no harm, write ${decoratorWith(written, 'idempotent', 'true')}.`;
}

/** How to retry what failed without what came before it. */
function narrowerRetry({ failedStep }: Withholding): string {
  if (!failedStep) return 'Move the step that failed to a method of its own with @Retry().';
  const step = failedStep.isInTransaction
    ? 'the whole transaction that failed, and nothing else,'
    : `the step that failed, ${nameOf(failedStep)},`;
  return failedStep.mayHaveWritten
    ? `If it does no harm twice, move ${step} to a method of its own with @Retry({ idempotent: true }).`
    : `Move ${step} to a method of its own with @Retry().`;
}

/** With no watched step that failed, it was the unwatched client that did. */
function forUnwatched(withholding: Withholding): string {
  const ifHarmless = `If it does no harm twice, ${DETACH}.`;
  return withholding.failedStep
    ? `${narrowerRetry(withholding)} Or, if it does no harm twice, ${DETACH}.`
    : `If that is the call that failed, wrap it in effect(() => …), so that its error is believed. ${ifHarmless}`;
}

function explainUnrecognised({ error, written }: Withholding): string {
  const type = errorClassName(error);
  if (nestStatusOf(error) !== undefined)
    return `it has no cause to judge it by. Pass on the error that you caught: new ${type}(message, { cause: error }).`;
  // `retryOn: [Error]` would take every bug and business error too.
  return isObject(error) && !/^(Error|Object)$/.test(type) && !('retryOn' in written)
    ? `that error is not known to be transient. If it is, write ${decoratorWith(written, 'retryOn', `[${type}]`)}.`
    : 'that error is not known to be transient. If it is, throw an InfrastructureException with it as the cause, or add a classifier.';
}

/** A function has no source that could be pasted, so with one the advice names only the addition. */
function decoratorWith(written: object, key: string, source: string): string {
  if (
    Object.values(written)
      .flat()
      .some((value) => typeof value === 'function' && !isClass(value))
  )
    return `${key}: ${source} in its @Retry`;
  const options = new Map(Object.entries(written).map(([name, value]) => [name, sourceOf(value)]));
  return `@Retry({ ${[...options.set(key, source)].map((option) => option.join(': ')).join(', ')} })`;
}

function sourceOf(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(sourceOf).join(', ')}]`;
  if (typeof value === 'function') return value.name;
  return typeof value === 'string' ? `'${value}'` : JSON.stringify(value);
}
