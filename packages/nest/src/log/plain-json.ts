import { configure } from 'safe-stable-stringify';
import { isError } from '../../../core/src/internal.js';

const stringify = configure({ deterministic: false, maximumDepth: 32 });

function replacer(this: Record<string, unknown>, key: string, value: unknown): unknown {
  // `value` has been through `toJSON`, which for an axios error lists its headers.
  if (isError(this[key])) return undefined;
  return typeof value === 'bigint' ? String(value) : value;
}

/** A copy that is sure to serialise, or `undefined` if there is nothing to show. */
export function toPlainJson(value: unknown): unknown {
  try {
    return JSON.parse(stringify(value, replacer) ?? 'null') ?? undefined;
  } catch {
    // A getter threw. The answer matters more than its details.
    return undefined;
  }
}
