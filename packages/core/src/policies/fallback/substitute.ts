import { isClass, type Match, toMatch } from '../../../../errors/src/internal.js';
import { hazardOfRepeating } from '../../../../ledger/src/internal.js';
import { copyPlainData, read } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import type { Call } from '../../call/call.js';
import { runAsPartOf } from '../../call/sibling-call.js';
import { defer, prepareToDefer } from './defer.js';
import { type ParsedFallback, staleSettings } from './fallback.options.js';
import { type FallbackResult, StaleStores } from './stale-results.js';

/** One source of a fallback result. */
export interface Substitute {
  readonly applies: Match;
  /** Where it keeps results, if it answers from earlier ones. */
  readonly stale?: StaleStores;
  /** Runs before the method, if the answer needs something that the method may change. */
  readonly prepare?: (call: Call) => void;
  /** `undefined` if it has nothing for this call. The value may be a promise. */
  answer(error: unknown, attempt: Attempt, staleKey: string | undefined): FallbackResult | undefined;
}

export function createSubstitute(
  { method, handler, value, stale, defer: defers, when }: ParsedFallback,
  place: string,
): Substitute {
  const chosen = toMatch(when, `${place}: when`);
  // A list of classes is the whole choice; only a predicate can leave a failure to the default.
  const isList = when !== undefined && (typeof when !== 'function' || isClass(when));
  const applies: Match = (error, verdict) => chosen(error, verdict) ?? (!isList && verdict.kind === 'system');

  if (defers) {
    return {
      applies,
      prepare: prepareToDefer,
      // A job would run whether or not the caller's transaction commits.
      answer: (error, { call, ledger }) =>
        call.callersTransactions.isOpen || hazardOfRepeating(ledger, call.classify(error))
          ? undefined
          : { value: defer(call, place).then(() => copyPlainData(value)) },
    };
  }
  if (stale) {
    const stores = new StaleStores(staleSettings(stale, place));
    return {
      applies,
      stale: stores,
      answer: (_error, { call }, key) => (key === undefined ? undefined : stores.of(call).usable(key)),
    };
  }
  return {
    applies,
    answer(error, attempt) {
      const { work } = attempt;
      const handle = method === undefined ? handler : (read(work.self, method) as typeof handler);
      return {
        value: handle
          ? runAsPartOf(attempt, () => handle.call(work.self, error, ...(work.args as never[])))
          : copyPlainData(value),
      };
    },
  };
}
