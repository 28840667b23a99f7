import type * as z from 'zod/mini';
import { ConfigurationError } from '../../../../errors/src/index.js';
import {
  callback,
  duration,
  name,
  type Numeric,
  option,
  positiveDuration,
  settingsObject,
  toChoice,
  toWholeNumber,
  wholeNumber,
} from '../../../../options/src/internal.js';
import type { Duration } from '../../../../platform/src/internal.js';
import type { Rate } from '../../fleet/store.js';

const ALGORITHMS = ['sliding-window', 'token-bucket'] as const;

/** How many calls may start in a span of time. */
export interface RateOptions<Args extends unknown[] = never[]> {
  /** Shares the allowance between methods, and reads `policies[name].rateLimit`. */
  readonly name?: string;
  /** Required, here or in the named policy. A function gives each tenant the limit of its plan. */
  readonly limit?: Numeric | ((...args: Args) => number);
  /** How much of the allowance a call takes. Default 1. */
  readonly cost?: Numeric | ((...args: Args) => number);
  /** Exempts a call. */
  readonly skip?: (...args: Args) => boolean;
  /** The span. Required, here or in the named policy. */
  readonly per?: Duration;
  /** Default `'sliding-window'`, which never admits more than `limit` in any span of `per`. */
  readonly algorithm?: (typeof ALGORITHMS)[number];
  /** How many tokens a bucket holds. Default: `limit`. */
  readonly burst?: Numeric;
}

/** Paces the calls of a service method. */
export interface RateLimitOptions extends RateOptions {
  /** Gives an allowance per account or host, from the method's arguments. Default: one allowance. */
  readonly key?: (...args: never[]) => string;
  /** How long a call may wait for its turn. Default 0. */
  readonly maxWait?: Duration;
}

type Amount = number | ((...args: never[]) => unknown);

const amount = option('use a whole number, 1 or more, or a function', (input): Amount | undefined =>
  typeof input === 'function' ? (input as Amount) : toWholeNumber(input, 1),
);

/** A `Rate`, before a call has said what its limit is. */
export interface RateSettings extends Pick<Rate, 'algorithm' | 'per'> {
  readonly limit: Amount;
  readonly burst: number | undefined;
}

export const rateShape = {
  limit: amount,
  cost: amount,
  skip: callback<(...args: never[]) => unknown>(),
  per: positiveDuration,
  algorithm: option('use "sliding-window" or "token-bucket"', (input) => toChoice(input, ALGORITHMS)),
  burst: wholeNumber(1),
};

const shape = { ...rateShape, key: callback<(...args: never[]) => unknown>(), maxWait: duration };

export const rateLimitSchema = settingsObject(shape);
export const namedRateLimitSchema = settingsObject({ name, ...shape });

export type ParsedRateLimit = z.output<typeof namedRateLimitSchema>;

export function rateOf(
  { algorithm = 'sliding-window', limit, per, burst }: ParsedRateLimit,
  place: string,
): RateSettings {
  if (limit === undefined || per === undefined) {
    throw new ConfigurationError(
      `${place}: ${limit === undefined ? 'limit' : 'per'} is missing; write both, as in { limit: 100, per: '1m' }.`,
    );
  }
  if (burst !== undefined && algorithm !== 'token-bucket') {
    throw new ConfigurationError(
      `${place}: burst is set, but a sliding window has none; add algorithm: 'token-bucket', or remove it.`,
    );
  }
  return { algorithm, limit, per, burst: burst ?? (typeof limit === 'number' ? limit : undefined) };
}
