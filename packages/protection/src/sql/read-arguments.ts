import { copyOnlyData, isObject } from '../../../platform/src/internal.js';

/** What a pool's `query` was given: a text or an options object, and the values. */
export type ReadArguments = readonly [query: unknown, values: unknown];

/**
 * Copies a read for its resend, since the app may meanwhile reuse its objects for another user's query.
 * `inherited` names the options that may be getters, as in the result of a template tag.
 * Returns nothing if a value has code of its own, which might give something else the next time.
 */
export function copyRead(
  query: unknown,
  values: unknown,
  inherited: readonly string[],
): ReadArguments | undefined {
  try {
    if (!isObject(query)) return [query, copyValues(values)];
    const options = query as Record<string, unknown>;
    const copy: Record<string, unknown> = { ...options, values: copyValues(options.values) };
    for (const name of inherited) copy[name] ??= options[name];
    return [copy, copyValues(values)];
  } catch {
    return undefined;
  }
}

function copyValues(values: unknown): unknown {
  if (!isObject(values)) return values;
  return Array.isArray(values) && !values.some(isObject) ? values.slice() : copyOnlyData(values);
}
