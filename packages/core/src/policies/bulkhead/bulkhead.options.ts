import type * as z from 'zod/mini';
import { ConfigurationError } from '../../../../errors/src/index.js';
import {
  callback,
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
import type { KeyFunction } from '../../call/key-of.js';
import type { LimitRange } from './adaptive-limit.js';

/** How many calls may run at once, and how many may wait. */
export interface BulkheadOptions {
  /** Shares the pool between methods, and reads `policies[name].bulkhead`. */
  readonly name?: string;
  /** The calls that may run at once, or `'auto'` to find that from latency and timeouts. Default 30. */
  readonly maxConcurrent?: Numeric;
  /** The lowest that `'auto'` goes. Default 1. */
  readonly min?: Numeric;
  /** The highest that `'auto'` goes, and where it starts. Default 1,000. */
  readonly max?: Numeric;
  /** The calls that may wait for a slot, first in, first out. Default 1,000, or 0 if `maxConcurrent` is set. */
  readonly maxQueue?: Numeric;
  /** How long one may wait. Default `'30s'`, or `'5s'` if `maxConcurrent` or `maxQueue` is set. */
  readonly maxWait?: Duration;
  /** Gives a pool of this size per tenant, from the method's arguments. Default: one pool. */
  readonly key?: (...args: never[]) => string;
}

const shape = {
  maxConcurrent: option(
    'use a whole number, 1 or more, or "auto"',
    (input) => toChoice(input, ['auto'] as const) ?? toWholeNumber(input, 1),
  ),
  min: wholeNumber(1),
  max: wholeNumber(1),
  maxQueue: wholeNumber(0),
  maxWait: positiveDuration,
  key: callback<KeyFunction>(),
};

export const bulkheadSchema = settingsObject(shape);
export const namedBulkheadSchema = settingsObject({ name, ...shape });

export type ParsedBulkhead = z.output<typeof namedBulkheadSchema>;

export interface PoolSettings {
  readonly maxConcurrent: number;
  /** The range of an `'auto'` limit. */
  readonly auto: LimitRange | undefined;
  readonly maxQueue: number;
  readonly maxWait: number;
}

export interface PoolConfig extends PoolSettings {
  /** The user chose neither the limit nor the queue, so calls wait where they would be refused. */
  readonly isDefault: boolean;
}

export function poolConfig(options: ParsedBulkhead, place: string): PoolConfig {
  const isDefault = (options.maxConcurrent ?? options.maxQueue) === undefined;
  const {
    maxConcurrent = 30,
    maxQueue = isDefault ? 1_000 : 0,
    maxWait = isDefault ? 30_000 : 5_000,
  } = options;
  // A number may override an 'auto' further down, whose range then lies unused.
  if (options.maxConcurrent === undefined && (options.min ?? options.max) !== undefined)
    throw new ConfigurationError(
      `${place}: min and max bound a limit that sizes itself; add maxConcurrent: 'auto'.`,
    );
  if (maxConcurrent !== 'auto') return { maxConcurrent, auto: undefined, maxQueue, maxWait, isDefault };

  const { min = 1, max = Math.max(min, 1_000) } = options;
  if (min > max)
    throw new ConfigurationError(`${place}: min is ${min}, which is above max, ${max}; lower it.`);
  return { maxConcurrent: max, auto: { min, max }, maxQueue, maxWait, isDefault };
}
