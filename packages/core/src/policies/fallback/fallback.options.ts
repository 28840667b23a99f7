import * as z from 'zod/mini';
import { ConfigurationError, type ErrorMatcher } from '../../../../errors/src/index.js';
import {
  boolean,
  callback,
  duration,
  errorMatcher,
  name,
  type Numeric,
  positiveDuration,
  preprocess,
  refined,
  settingsObject,
  settingsWith,
  wholeNumber,
} from '../../../../options/src/internal.js';
import type { Duration } from '../../../../platform/src/internal.js';
import type { StaleSettings } from './stale-results.js';

/** Answers in place of a failed call. It gets the method's arguments and its `this`. */
export type FallbackHandler<Result = unknown> = (error: unknown, ...args: never[]) => Result;

/** Which failures a fallback handles. */
export interface FallbackCondition {
  /** Classes or a predicate. Default: `system` failures, so that no business error or bug is hidden. */
  readonly when?: ErrorMatcher;
}

/** Answers with the last good result. */
export interface StaleOptions {
  /** Names all that the result depends on, the user included. It gets the arguments and `this`; an empty key skips the cache. */
  readonly key: (...args: never[]) => string | undefined;
  /** The age of the oldest result that may be returned after a failure. Default `'1h'`. */
  readonly maxAge?: Duration;
  /** A result younger than this is served without a call. Default: none is. */
  readonly freshFor?: Duration;
  /** The results that are kept; the one used longest ago makes room. Default 1,000. */
  readonly maxEntries?: Numeric;
}

/** A fallback in its long form. */
export type FallbackOptions<Result = unknown> = FallbackCondition &
  (
    | {
        /** The value to return. Each caller gets its own copy of plain data. */
        readonly value: Result;
      }
    | { readonly stale: StaleOptions }
    | {
        /** Queues the call, and answers with `value` once it is stored. It needs `jobs`. */
        readonly defer: true;
        readonly value?: Result;
      }
    | { readonly handler: FallbackHandler<Result | PromiseLike<Result>> }
    | {
        /** The name of a method of the same class. */
        readonly method: string;
      }
  );

const SOURCES = ['method', 'handler', 'value', 'stale'] as const;

const KEY_FIX = 'use a function of the arguments, so that one caller never gets the result of another';

const staleSchema = settingsWith(
  { key: callback<StaleSettings['key']>(KEY_FIX) },
  { maxAge: positiveDuration, freshFor: duration, maxEntries: wholeNumber(1) },
);

export function staleSettings(options: z.output<typeof staleSchema>, place: string): StaleSettings {
  const { key, freshFor = 0, maxAge = Math.max(3_600_000, freshFor), maxEntries = 1_000 } = options;
  if (freshFor <= maxAge) return { key, freshFor, maxAge, maxEntries };
  throw new ConfigurationError(
    `${place}: stale.freshFor is longer than stale.maxAge; shorten it, or raise maxAge.`,
  );
}

export function toFallbackLongForm(input: unknown): unknown {
  if (typeof input === 'string') return { method: input };
  return typeof input === 'function' ? { handler: input } : input;
}

export const fallbackSchema = preprocess(
  toFallbackLongForm,
  refined(
    settingsObject({
      method: name,
      handler: callback<FallbackHandler>(),
      value: z.unknown(),
      stale: staleSchema,
      defer: boolean,
      when: errorMatcher,
    }),
    (options) =>
      SOURCES.filter((source) => (source === 'value' ? source in options || options.defer : options[source]))
        .length === 1,
    'use exactly one of a method name, a function, { value }, { stale } and { defer: true, value }',
  ),
);

export type ParsedFallback = z.output<typeof fallbackSchema>;

export type FallbackKind = 'method' | 'function' | 'value' | 'stale' | 'defer';

export function fallbackKindOf({ method, handler, stale, defer }: ParsedFallback): FallbackKind {
  return method ? 'method' : handler ? 'function' : stale ? 'stale' : defer ? 'defer' : 'value';
}
