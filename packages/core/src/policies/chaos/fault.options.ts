import type * as z from 'zod/mini';
import {
  boolean,
  duration,
  fraction,
  type Numeric,
  option,
  positiveDuration,
  refined,
  settingsObject,
  wholeNumber,
} from '../../../../options/src/internal.js';
import { type Duration, isObject } from '../../../../platform/src/internal.js';

/** A fault to rehearse. It needs at least one of `error`, `latency`, `hang` and `exhaustPool`. */
export interface FaultOptions {
  /** Thrown in place of running the method: an error, a function that makes one, or `true` for a transient one. */
  readonly error?: true | object | (() => unknown);
  /** A wait before the method, or before the error. */
  readonly latency?: Duration;
  /** Waits until the attempt times out, or the fault ends. */
  readonly hang?: boolean;
  /** Leaves the policy's bulkhead with no free slot. */
  readonly exhaustPool?: boolean;
  /** The share of attempts that get the error, latency or hang. Default 1. */
  readonly rate?: Numeric;
  /** With the same seed, the same attempts are hit. Default: random. */
  readonly seed?: Numeric;
  /** When it ends by itself. Default `'1m'`. */
  readonly for?: Duration;
}

export const faultSchema = refined(
  settingsObject({
    error: option('use true, an error, or a function that returns one', (input) =>
      input === true || isObject(input) ? input : undefined,
    ),
    latency: duration,
    hang: boolean,
    exhaustPool: boolean,
    rate: fraction,
    seed: wholeNumber(0),
    for: positiveDuration,
  }),
  ({ error, latency, hang, exhaustPool }) => error ?? latency ?? (hang || exhaustPool),
  'give error, latency, hang or exhaustPool',
);

export type ParsedFault = z.output<typeof faultSchema>;
