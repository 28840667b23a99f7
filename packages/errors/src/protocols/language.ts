import { firstFound, namesOf, readText } from '../../../platform/src/internal.js';
import { table } from '../verdict/table.js';
import type { FullVerdict } from '../verdict/verdict.js';
import { BUG, CANCELLED, TIMED_OUT, UNRECOGNISED } from '../verdict/verdicts.js';

const byName = table<string>(
  [BUG, ['TypeError', 'ReferenceError', 'RangeError', 'EvalError', 'URIError', 'AssertionError']],
  [TIMED_OUT, ['TimeoutError']],
  [CANCELLED, ['AbortError', 'CanceledError', 'CancelError']],
);

const FETCH_FAILURES = new Set<unknown>(['fetch failed', 'terminated']);

/** Errors of JavaScript itself. A `SyntaxError` is none of them: at run time it means bad data. */
export function recogniseLanguage(error: object): FullVerdict | undefined {
  // `fetch` reports every network failure as a TypeError, whether or not we know its cause.
  if (FETCH_FAILURES.has(readText(error, 'message'))) return UNRECOGNISED;
  return firstFound(namesOf(error), byName);
}
