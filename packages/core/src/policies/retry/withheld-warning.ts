import { isClass } from '../../errors/classify/error-matcher.js';
import { nestStatusOf } from '../../errors/classify/thrown-by-app.js';
import { isObject } from '../../errors/verdict/thrown-value.js';
import type { Call } from '../../pipeline/call.js';
import { errorClassName } from '../../pipeline/warnings.js';
import type { WithheldReason } from './retry.events.js';

interface Withholding {
  readonly reason: WithheldReason;
  readonly seen: string | undefined;
  readonly error: unknown;
  /** The options as the user wrote them. */
  readonly written: object;
}

/** Says, once per method and reason, why it was not retried and what the narrowest safe fix is. */
export function warnOfWithheldRetry({ operation }: Call, withholding: Withholding): void {
  const explain = EXPLANATIONS[withholding.reason];
  if (!explain) return;
  operation.runtime.warnings.once(
    `retry-withheld ${operation.name} ${withholding.reason}`,
    () =>
      `${operation.name} failed with ${errorClassName(withholding.error)} and was not retried, because ${explain(withholding)}`,
  );
}

const EXPLANATIONS: Partial<Record<WithheldReason, (withholding: Withholding) => string>> = {
  'write-begun': ({ seen }) =>
    `it had begun a write: ${seen}. Move the step that failed to a method of its own with @Retry(), ` +
    'or, if that write does no harm twice, wrap it in detached(() => …).',
  'in-flight': ({ seen }) =>
    `${seen} that it began had not ended. Await all that it starts, as Promise.allSettled does, or give each step its own @Retry().`,
  'unseen-wait': ({ seen }) =>
    `${seen} came before a request, and may have been a mail or another write. ` +
    'Move the request to a method of its own with @Retry(), or, if that wait does no harm twice, wrap it in detached(() => …).',
  'in-transaction': ({ seen }) =>
    `of ${seen} in its caller's transaction. Put @Retry() on the method that runs the whole transaction.`,
  'not-idempotent': ({ written }) =>
    `the work may have been done. Only if running the whole method twice does no harm, write ${decoratorWith(written, 'idempotent', 'true')}.`,
  unrecognised: ({ error, written }) => {
    if (nestStatusOf(error) !== undefined)
      return `it has no cause to judge it by. Pass on the error that you caught: new ${errorClassName(error)}(message, { cause: error }).`;
    const type = errorClassName(error);
    // `retryOn: [Error]` would take every bug and business error too.
    return isObject(error) && !/^(Error|Object)$/.test(type) && !('retryOn' in written)
      ? `that error is not known to be transient. If it is, write ${decoratorWith(written, 'retryOn', `[${type}]`)}.`
      : 'that error is not known to be transient. If it is, throw an InfrastructureException with it as the cause, or add a classifier.';
  },
};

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
