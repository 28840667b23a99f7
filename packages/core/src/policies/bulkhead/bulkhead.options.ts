import type * as z from 'zod/mini';
import {
  callback,
  name,
  type Numeric,
  positiveDuration,
  settingsObject,
  wholeNumber,
} from '../../../../options/src/internal.js';
import type { Duration } from '../../../../platform/src/internal.js';
import type { KeyFunction } from '../../call/key-of.js';

/** How many calls may run at once, and how many may wait. */
export interface BulkheadOptions {
  /** Shares the pool between methods, and reads `policies[name].bulkhead`. */
  readonly name?: string;
  /** The calls that may run at once. Default 30. */
  readonly maxConcurrent?: Numeric;
  /** The calls that may wait for a slot, first in, first out. Default 0. */
  readonly maxQueue?: Numeric;
  /** How long one may wait. Default `'5s'`. */
  readonly maxWait?: Duration;
  /** Gives a pool of this size per tenant, from the method's arguments. Default: one pool. */
  readonly key?: (...args: never[]) => string;
}

const shape = {
  maxConcurrent: wholeNumber(1),
  maxQueue: wholeNumber(0),
  maxWait: positiveDuration,
  key: callback<KeyFunction>(),
};

export const bulkheadSchema = settingsObject(shape);
export const namedBulkheadSchema = settingsObject({ name, ...shape });

export type ParsedBulkhead = z.output<typeof namedBulkheadSchema>;

export interface PoolSettings {
  readonly maxConcurrent: number;
  readonly maxQueue: number;
  readonly maxWait: number;
}

export function poolSettings({
  maxConcurrent = 30,
  maxQueue = 0,
  maxWait = 5_000,
}: ParsedBulkhead): PoolSettings {
  return { maxConcurrent, maxQueue, maxWait };
}
