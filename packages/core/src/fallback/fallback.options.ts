import { z } from 'zod';
import type { ErrorMatcher } from '../classify/error-matcher.js';
import { settingsObject } from '../options/parse-options.js';
import { callback, errorMatcher, name } from '../options/values.js';

/** Answers in place of a failed call. It gets the method's arguments and its `this`. */
export type FallbackHandler<Result = unknown> = (error: unknown, ...args: never[]) => Result;

/** Which failures a fallback answers. */
export interface FallbackCondition {
  /** Classes or a predicate. Default: `system` failures, so that no business error or bug is hidden. */
  readonly when?: ErrorMatcher;
}

/** A fallback in its long form. */
export type FallbackOptions<Result = unknown> = FallbackCondition &
  (
    | {
        /** The answer. Each caller gets its own copy of plain data. */
        readonly value: Result;
      }
    | { readonly handler: FallbackHandler<Result | PromiseLike<Result>> }
    | {
        /** The name of a method of the same class. */
        readonly method: string;
      }
  );

const SOURCES = ['method', 'handler', 'value'] as const;

export function toFallbackLongForm(input: unknown): unknown {
  if (typeof input === 'string') return { method: input };
  return typeof input === 'function' ? { handler: input } : input;
}

export const fallbackSchema = z.preprocess(
  toFallbackLongForm,
  settingsObject({
    method: name,
    handler: callback<FallbackHandler>(),
    value: z.unknown(),
    when: errorMatcher,
  }).refine(
    (options) =>
      SOURCES.filter((source) => (source === 'value' ? source in options : options[source])).length === 1,
    'use exactly one of a method name, a function and { value }',
  ),
);

export type ParsedFallback = z.output<typeof fallbackSchema>;
