import type * as z from 'zod/mini';
import type { ErrorMatcher } from '../../../../errors/src/index.js';
import { type Match, toMatch } from '../../../../errors/src/internal.js';
import {
  boolean,
  callback,
  duration,
  errorMatcher,
  fraction,
  name,
  type Numeric,
  option,
  preprocess,
  settingsObject,
  toBoolean,
  toChoice,
  toNumber,
  wholeNumber,
  within,
} from '../../../../options/src/internal.js';
import type { Duration } from '../../../../platform/src/internal.js';
import type { KeyFunction } from '../../call/key-of.js';
import type { BudgetSettings } from './retry-budget.js';

/** Returns the wait after failed attempt number `attempt`. `jitter` and `maxDelay` still apply. */
export type BackoffFunction = (attempt: number, error: unknown) => Duration;

const BACKOFFS = ['fixed', 'exponential', 'incremental'] as const;

/** When and how soon a failed call is tried again. */
export interface RetryOptions {
  /** Shares the budget between methods, and reads `policies[name].retry`. */
  readonly name?: string;
  /** Counts the first call. Default 3. */
  readonly maxAttempts?: Numeric;
  /** How the wait grows. Default `'exponential'`. */
  readonly backoff?: (typeof BACKOFFS)[number] | BackoffFunction;
  /** The first wait. Default `'200ms'`. */
  readonly delay?: Duration;
  /** The factor of an exponential backoff. Default 2. */
  readonly multiplier?: Numeric;
  /** The step of an incremental backoff. Default: `delay`. */
  readonly increment?: Duration;
  /** The longest wait. Default `'10s'`, or `delay` if that is longer. */
  readonly maxDelay?: Duration;
  /** Spreads each wait by this share, both ways. Default 0.5. */
  readonly jitter?: Numeric;
  /** Your word that running the method twice does no harm. Default: only for a GET or HEAD handler that is not seen to write. */
  readonly idempotent?: boolean;
  /** Returns the call's idempotency key from its arguments. Default: a random one, or one that follows from its caller's. */
  readonly idempotencyKey?: (...args: never[]) => string;
  /** Classes to retry as well, or a predicate that decides. It cannot allow an unsafe repeat. */
  readonly retryOn?: ErrorMatcher;
  /** Failures never to retry. It wins over `retryOn`. */
  readonly ignore?: ErrorMatcher;
  /** Allows `reserve` (20) retries plus `ratio` (0.2) of the calls in the last 10 s. `false` lifts it. */
  readonly budget?: { readonly ratio?: Numeric; readonly reserve?: Numeric } | false;
}

const NO_LIMIT = Number.MAX_SAFE_INTEGER;

const shape = {
  maxAttempts: wholeNumber(1),
  backoff: option('use "fixed", "exponential", "incremental" or a function', (input) =>
    typeof input === 'function' ? (input as BackoffFunction) : toChoice(input, BACKOFFS),
  ),
  delay: duration,
  multiplier: option('use a number, 1 or more', (input) => within(toNumber(input), 1)),
  increment: duration,
  maxDelay: duration,
  jitter: fraction,
  retryOn: errorMatcher,
  ignore: errorMatcher,
  budget: preprocess(
    (input) => (toBoolean(input) === false ? { reserve: NO_LIMIT } : input),
    settingsObject({ ratio: fraction, reserve: wholeNumber(0) }),
  ),
};

export const retrySchema = settingsObject(shape);
export const namedRetrySchema = settingsObject({
  name,
  idempotent: boolean,
  idempotencyKey: callback<KeyFunction>(),
  ...shape,
});

export type ParsedRetry = z.output<typeof namedRetrySchema>;

export interface RetrySettings {
  readonly place: string;
  readonly maxAttempts: number;
  readonly backoff: NonNullable<RetryOptions['backoff']>;
  readonly delay: number;
  readonly multiplier: number;
  readonly increment: number;
  readonly maxDelay: number;
  readonly jitter: number;
  readonly retryOn: Match;
  readonly ignore: Match;
}

export function budgetSettings({ budget: { ratio = 0.2, reserve = 20 } = {} }: ParsedRetry): BudgetSettings {
  return { ratio, reserve: reserve === NO_LIMIT ? Infinity : reserve };
}

export function retrySettings(options: ParsedRetry, place: string): RetrySettings {
  const { maxAttempts = 3, backoff = 'exponential', delay = 200, multiplier = 2, jitter = 0.5 } = options;
  return {
    place,
    maxAttempts,
    backoff,
    delay,
    multiplier,
    jitter,
    increment: options.increment ?? delay,
    maxDelay: options.maxDelay ?? Math.max(10_000, delay),
    retryOn: toMatch(options.retryOn, `${place}: retryOn`),
    ignore: toMatch(options.ignore, `${place}: ignore`),
  };
}
