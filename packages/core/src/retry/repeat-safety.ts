import type { Call } from '../call/call.js';
import type { Verdict } from '../classify/verdict.js';
import { errorClassName } from '../runtime/warnings.js';

export type Hazard = 'write-begun' | 'not-idempotent';

const IDEMPOTENT_METHODS = new Set<unknown>(['GET', 'HEAD', 'OPTIONS', 'PUT', 'DELETE']);

/** Why running the method again might do something twice, if it might. */
export function hazardOfRepeating(call: Call, verdict: Verdict): Hazard | undefined {
  if (call.operation.idempotent) return undefined;
  if (call.attempt.writes > 0) return 'write-begun';
  return verdict.delivery !== 'unknown' || IDEMPOTENT_METHODS.has(verdict.method)
    ? undefined
    : 'not-idempotent';
}

const EXPLANATIONS = {
  'write-begun': 'it had begun a write (a POST, a PATCH or a guarded call that is not idempotent)',
  'not-idempotent': 'the work may have been done',
  unrecognised: 'that error is not known to be transient',
};

/** Says, once per method, why it was not retried and which decorator would retry it. */
export function warnOfWithheldRetry(
  call: Call,
  reason: keyof typeof EXPLANATIONS,
  error: unknown,
  written: object,
): void {
  const { name, runtime } = call.operation;
  runtime.warnings.once(`retry-withheld ${name}`, () => {
    const options = new Map(Object.entries(written).map(([key, value]) => [key, sourceOf(value)]));
    if (reason === 'unrecognised') options.set('retryOn', retryOnFor(error));
    options.set('idempotent', 'true');
    const decorator = `@Retry({ ${[...options].map(([key, source]) => `${key}: ${source}`).join(', ')} })`;
    return (
      `${name} failed with ${errorClassName(error)} and was not retried, because ${EXPLANATIONS[reason]}. ` +
      `If running the method twice does no harm, write ${decorator}.`
    );
  });
}

function retryOnFor(error: unknown): string {
  return typeof error === 'object' && error !== null ? `[${errorClassName(error)}]` : '() => true';
}

function sourceOf(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(sourceOf).join(', ')}]`;
  if (typeof value === 'function') return value.name || '…';
  return typeof value === 'string' ? `'${value}'` : JSON.stringify(value);
}
