// Schemas for single options. Each accepts text, as the environment gives it, and its message is the fix.
import * as z from 'zod/mini';
import type { ErrorMatcher } from '../../errors/src/index.js';
import { isClass } from '../../errors/src/internal.js';
import { toMilliseconds } from '../../platform/src/internal.js';

/** A number, or text that holds one. */
export type Numeric = number | string;

/** An option that `read` understands, unless it returns `undefined`. */
export function option<Value>(
  fix: string,
  read: (input: unknown) => Value | undefined,
): z.ZodMiniType<Value> {
  return z.transform((input: unknown, context) => {
    const value = read(input);
    if (value === undefined) context.issues.push({ code: 'custom', message: fix, input });
    return value as Value;
  });
}

const wordOf = (input: unknown): unknown => (typeof input === 'string' ? input.trim().toLowerCase() : input);

export function toNumber(input: unknown): number | undefined {
  const value =
    typeof input === 'string' && /^\s*(\d+(\.\d+)?|\.\d+)\s*$/.test(input) ? Number(input) : input;
  return typeof value === 'number' && Number.isFinite(value) ? value : undefined;
}

export function toBoolean(input: unknown): boolean | undefined {
  const word = wordOf(input);
  return word === true || word === 'true' ? true : word === false || word === 'false' ? false : undefined;
}

export function within(value: number | undefined, min: number, max = Infinity): number | undefined {
  return value !== undefined && value >= min && value <= max ? value : undefined;
}

export function toWholeNumber(
  input: unknown,
  min: number,
  max = Number.MAX_SAFE_INTEGER,
): number | undefined {
  const value = within(toNumber(input), min, max);
  return Number.isInteger(value) ? value : undefined;
}

/** The 25 of `'25%'`. */
function toPercent(input: unknown): number | undefined {
  return typeof input === 'string' && input.trim().endsWith('%')
    ? toNumber(input.trim().slice(0, -1))
    : undefined;
}

export const wholeNumber = (min: number): z.ZodMiniType<number> =>
  option(`use a whole number, ${min} or more`, (input) => toWholeNumber(input, min));

export const fraction = option('use a number from 0 to 1, such as 0.2', (input) => {
  const percent = toPercent(input);
  return within(percent === undefined ? toNumber(input) : percent / 100, 0, 1);
});

// A bare 0.5 might mean half or half a percent, so it needs its sign.
export const percentage = option(
  'use a percentage from 1 to 100, such as 50 for half',
  (input) => within(toPercent(input), Number.MIN_VALUE, 100) ?? within(toNumber(input), 1, 100),
);

export const duration = option('use milliseconds or a duration such as "2s"', toMilliseconds);

export const positiveDuration = option('use milliseconds or a duration such as "2s", above zero', (input) =>
  within(toMilliseconds(input), 1),
);

/** A duration, or `Infinity` for `false`. */
export const limit = option(
  'use milliseconds or a duration such as "2s", above zero, or false for no limit',
  (input) => (toBoolean(input) === false ? Infinity : within(toMilliseconds(input), 1)),
);

export const boolean = option('use true or false', toBoolean);

export const name = option('use a name such as "payments"', (input) =>
  typeof input === 'string' && input.trim() !== '' ? input.trim() : undefined,
);

export const errorStatus = option('use a status from 400 to 599', (input) => toWholeNumber(input, 400, 599));

export const keyPrefix = option('use the name of your app, such as "shop"', (input) =>
  typeof input === 'string' && /^[^\s:]\S*$/.test(input.trim()) ? input.trim().replace(/:+$/, '') : undefined,
);

export function toChoice<Choice extends string>(
  input: unknown,
  choices: readonly Choice[],
): Choice | undefined {
  return choices.find((choice) => choice === wordOf(input));
}

export const listOf = <Item>(fix: string, isItem: (each: unknown) => boolean): z.ZodMiniType<Item[]> =>
  option(fix, (input) => (Array.isArray(input) && input.every(isItem) ? (input as Item[]) : undefined));

export const callback = <Callback>(fix = 'use a function'): z.ZodMiniType<Callback> =>
  option(fix, (input) => (typeof input === 'function' ? (input as Callback) : undefined));

export const errorMatcher = option('use a list of error classes or a predicate', (input) => {
  const isClassList = Array.isArray(input) && input.every((each) => isClass(each));
  return isClassList || typeof input === 'function' ? (input as ErrorMatcher) : undefined;
});
