import type { Call } from '../call/call.js';
import { isClass, type Match, toMatch } from '../classify/error-matcher.js';
import { read } from '../classify/thrown-value.js';
import { copyPlainData } from './copy.js';
import { canDefer, defer } from './defer.js';
import { type ParsedFallback, staleSettings } from './fallback.options.js';
import { type Found, StaleResults } from './stale-results.js';

/** One thing that can answer in place of the method. */
export interface Substitute {
  readonly applies: Match;
  /** Where it keeps results, if it answers from earlier ones. */
  readonly results?: StaleResults;
  /** `undefined` if it has nothing for this call. The value may be a promise. */
  answer(error: unknown, call: Call, staleKey: string | undefined): Found | undefined;
}

export function createSubstitute(
  { method, handler, value, stale, defer: defers, when }: ParsedFallback,
  place: string,
): Substitute {
  const chosen = toMatch(when, `${place}: when`);
  // A list of classes is the whole choice; only a predicate can leave a failure to the default.
  const isList = when !== undefined && (typeof when !== 'function' || isClass(when));
  const applies: Match = (error, diagnosis) =>
    chosen(error, diagnosis) ?? (!isList && diagnosis.kind === 'system');

  if (defers) {
    return {
      applies,
      answer: (_error, call) =>
        canDefer(call) ? { value: defer(call, place).then(() => copyPlainData(value)) } : undefined,
    };
  }
  if (stale) {
    const results = new StaleResults(staleSettings(stale, place));
    return {
      applies,
      results,
      answer: (_error, _call, key) => (key === undefined ? undefined : results.usable(key)),
    };
  }
  return {
    applies,
    answer(error, { work }) {
      const handle = method === undefined ? handler : (read(work.self, method) as typeof handler);
      return {
        value: handle ? handle.call(work.self, error, ...(work.args as never[])) : copyPlainData(value),
      };
    },
  };
}
