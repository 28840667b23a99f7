import type * as z from 'zod/mini';
import { ConfigurationError } from '../../../../errors/src/index.js';
import {
  boolean,
  callback,
  name,
  type Numeric,
  option,
  percentage,
  positiveDuration,
  settingsObject,
  toNumber,
  toWholeNumber,
  wholeNumber,
  within,
} from '../../../../options/src/internal.js';
import { type Duration, isObject, toMilliseconds } from '../../../../platform/src/internal.js';
import type { OpenRange } from './open-time.js';

/** When calls to a failing dependency stop, and when they start again. */
export interface CircuitBreakerOptions {
  /** Shares the circuit between methods, and reads `policies[name].circuitBreaker`. */
  readonly name?: string;
  /** The percentage of failed calls in the window that opens it. This or either of the next two replaces the default rule. Default 50. */
  readonly failureRate?: Numeric;
  /** A count of calls, or a duration with its unit. Default 100. */
  readonly window?: Numeric;
  /** The calls that the window must hold before a rate counts. Default 10, or `window` if that is fewer. */
  readonly minimumCalls?: Numeric;
  /** Opens after exactly this many failures in a row. Default: 10 or more, as many as rule out bad luck. */
  readonly consecutiveFailures?: Numeric;
  /** A call that takes longer than this is slow. Default: off. */
  readonly slowCallAfter?: Duration;
  /** The percentage of slow calls in the window that opens the circuit. Default 50. */
  readonly slowCallRate?: Numeric;
  /** How long it stays open: a fixed time, or bounds on a tenth of the outage so far. Default 500 ms to 10 s. */
  readonly openFor?: Duration | { readonly min?: Duration; readonly max?: Duration };
  /** The trial calls that must all be answered to close it. Default 1. */
  readonly probes?: Numeric;
  /** Gives a circuit per host or tenant, from the method's arguments. Default: one circuit. */
  readonly key?: (...args: never[]) => string;
  /** With a `store`, opens, forces and resets it in every process of the fleet. It needs a `name`. Default `false`. */
  readonly shared?: boolean;
}

export type WindowSize = { readonly calls: number } | { readonly ms: number };

const MAX_WINDOW_CALLS = 100_000;

function toWindowSize(input: unknown): WindowSize | undefined {
  if (toNumber(input) !== undefined) {
    const calls = toWholeNumber(input, 1, MAX_WINDOW_CALLS);
    return calls === undefined ? undefined : { calls };
  }
  const ms = within(toMilliseconds(input), 1);
  return ms === undefined ? undefined : { ms };
}

const DEFAULT_OPEN_RANGE: OpenRange = { min: 500, max: 10_000 };

function toOpenFor(input: unknown): number | OpenRange | undefined {
  if (!isObject(input)) return within(toMilliseconds(input), 1);
  const { min: least, max: most, ...others } = input as Record<string, unknown>;
  const [givenMin, givenMax] = [least, most].map((each) =>
    each === undefined ? undefined : (within(toMilliseconds(each), 1) ?? Number.NaN),
  );
  const min = givenMin ?? Math.min(DEFAULT_OPEN_RANGE.min, givenMax ?? Infinity);
  const max = givenMax ?? Math.max(DEFAULT_OPEN_RANGE.max, min);
  return min <= max && Object.keys(others).length === 0 ? { min, max } : undefined;
}

const shape = {
  failureRate: percentage,
  window: option(
    `use a count of calls from 1 to ${MAX_WINDOW_CALLS}, or a duration such as "10s"`,
    toWindowSize,
  ),
  minimumCalls: wholeNumber(1),
  consecutiveFailures: wholeNumber(1),
  slowCallAfter: positiveDuration,
  slowCallRate: percentage,
  openFor: option(
    'use milliseconds or a duration such as "2s", above zero, or { min, max } of two such',
    toOpenFor,
  ),
  probes: wholeNumber(1),
  shared: boolean,
  key: callback<(...args: never[]) => unknown>(),
};

export const circuitBreakerSchema = settingsObject(shape);
export const namedCircuitBreakerSchema = settingsObject({ name, ...shape });

export type ParsedCircuitBreaker = z.output<typeof namedCircuitBreakerSchema>;

/** A rule that is off has a limit of `Infinity`. */
export interface CircuitSettings {
  /** No rule was chosen, so it opens on a streak of failures that is no bad luck. */
  readonly isAdaptive: boolean;
  readonly failureRate: number;
  readonly window: WindowSize;
  readonly minimumCalls: number;
  readonly consecutiveFailures: number;
  readonly slowCallAfter: number;
  readonly slowCallRate: number;
  readonly openFor: number | OpenRange;
  readonly probes: number;
  readonly shared: boolean;
}

export function circuitSettings(options: ParsedCircuitBreaker, place: string): CircuitSettings {
  const { window = { calls: 100 } } = options;
  const capacity = 'calls' in window ? window.calls : Infinity;
  const { minimumCalls = Math.min(10, capacity) } = options;
  if (minimumCalls > capacity) {
    throw new ConfigurationError(
      `${place}: minimumCalls is ${minimumCalls}, but window holds only ${capacity} calls, so the circuit could never open; lower minimumCalls or raise window.`,
    );
  }
  const goesByRate = (options.failureRate ?? options.window ?? options.minimumCalls) !== undefined;
  return {
    isAdaptive: !goesByRate && options.consecutiveFailures === undefined,
    failureRate: goesByRate ? (options.failureRate ?? 50) : Infinity,
    window,
    minimumCalls,
    consecutiveFailures: options.consecutiveFailures ?? Infinity,
    slowCallAfter: options.slowCallAfter ?? Infinity,
    slowCallRate: options.slowCallRate ?? 50,
    openFor: options.openFor ?? DEFAULT_OPEN_RANGE,
    probes: options.probes ?? 1,
    shared: options.shared ?? false,
  };
}
