import { createCopier } from 'fast-copy';
import type { Call } from '../call/call.js';
import { isClass, type Match, toMatch } from '../classify/error-matcher.js';
import { read } from '../classify/thrown-value.js';
import type { ParsedFallback } from './fallback.options.js';

/** One thing that can answer in place of the method. */
export interface Substitute {
  readonly applies: Match;
  answer(error: unknown, call: Call): unknown;
}

// An instance of a class may have private fields, which no copy could carry.
const copyPlainData = createCopier({
  methods: {
    object(object, state) {
      const isPlain = state.prototype === null || Object.getPrototypeOf(state.prototype) === null;
      if (!isPlain) return object;
      const copy: Record<string, unknown> = { ...object };
      state.cache.set(object, copy);
      for (const key of Object.keys(copy)) copy[key] = state.copier(copy[key], state) as unknown;
      return copy;
    },
  },
});

export function createSubstitute(
  { method, handler, value, when }: ParsedFallback,
  place: string,
): Substitute {
  const chosen = toMatch(when, `${place}: when`);
  // A list of classes is the whole choice; only a predicate can leave a failure to the default.
  const isList = when !== undefined && (typeof when !== 'function' || isClass(when));
  return {
    applies: (error, diagnosis) => chosen(error, diagnosis) ?? (!isList && diagnosis.kind === 'system'),
    answer(error, { work }) {
      const handle = method === undefined ? handler : (read(work.self, method) as typeof handler);
      return handle ? handle.call(work.self, error, ...(work.args as never[])) : copyPlainData(value);
    },
  };
}
