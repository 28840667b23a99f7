import type * as z from 'zod/mini';
import {
  boolean,
  name,
  type Numeric,
  option,
  settingsObject,
  toWholeNumber,
  within,
} from '../../../../options/src/internal.js';
import { type Duration, toMilliseconds } from '../../../../platform/src/internal.js';

/** When a slow call gets a second attempt beside its first. */
export interface HedgeOptions {
  /** Shares the timings and the budget between methods, and reads `policies[name].hedge`. */
  readonly name?: string;
  /** A duration, or a percentile of recent calls. Default `'p95'`, which starts after 100 calls. */
  readonly after?: Duration;
  /** The most further attempts that one call gets. Default 1. */
  readonly maxExtra?: Numeric;
  /** Your word that running the method twice does no harm. It is needed, here or on `@Retry`. */
  readonly idempotent?: boolean;
}

export type HedgeDelay = { readonly ms: number } | { readonly percentile: number };

function toHedgeDelay(input: unknown): HedgeDelay | undefined {
  const digits = typeof input === 'string' ? /^\s*p(\d\d(?:\.\d+)?)\s*$/i.exec(input)?.[1] : undefined;
  if (digits) return { percentile: Number(digits) };
  const ms = within(toMilliseconds(input), 1);
  return ms === undefined ? undefined : { ms };
}

const shape = {
  after: option('use a duration such as "200ms", or a percentile such as "p95"', toHedgeDelay),
  maxExtra: option('use a whole number from 1 to 10', (input) => toWholeNumber(input, 1, 10)),
};

export const hedgeSchema = settingsObject(shape);
export const namedHedgeSchema = settingsObject({ name, idempotent: boolean, ...shape });

export type ParsedHedge = z.output<typeof namedHedgeSchema>;

export interface HedgeSettings {
  readonly after: HedgeDelay;
  readonly maxExtra: number;
}
