import { copyOnlyData, isObject } from '../../../platform/src/internal.js';

/** What a pool's `query` was given: a text or an options object, and the values. */
export type ReadArguments = readonly [query: unknown, values: unknown];

/**
 * Copies a read for its resend, since the app may meanwhile reuse its objects for another user's query.
 * Returns nothing if a value is an instance of a class, which cannot be copied.
 */
export function copyRead(
  query: unknown,
  values: unknown,
  textKey: 'text' | 'sql',
): ReadArguments | undefined {
  try {
    if (!isObject(query)) return [query, copyValues(values)];
    // The result of a template tag has these two as getters.
    const options = query as Record<string, unknown>;
    return [
      { ...options, [textKey]: options[textKey], values: copyValues(options.values) },
      copyValues(values),
    ];
  } catch {
    return undefined;
  }
}

function copyValues(values: unknown): unknown {
  if (!isObject(values)) return values;
  return Array.isArray(values) && !values.some(isObject) ? values.slice() : copyOnlyData(values);
}
