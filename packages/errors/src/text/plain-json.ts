import { configure } from 'safe-stable-stringify';
import { isObject } from '../../../platform/src/internal.js';
import { isError } from '../verdict/thrown-value.js';

export const MAX_DETAILS_BYTES = 65_536;

const stringify = configure({ deterministic: false, maximumDepth: 32 });

export interface BoundedJson {
  readonly value: unknown;
  /** It did not fit, even with each object written only once. */
  readonly isCut: boolean;
}

/** A copy that is sure to serialise and is small, or `undefined` if there is nothing to show. */
export function toPlainJson(value: unknown): unknown {
  return toBoundedJson(value, MAX_DETAILS_BYTES).value;
}

/** A dozen entities that refer to each other have billions of paths, so the work is bounded as well as the result. */
export function toBoundedJson(value: unknown, maxBytes: number): BoundedJson {
  try {
    const whole = copy(value, maxBytes, undefined);
    return whole.isCut ? copy(value, maxBytes, new WeakSet()) : whole;
  } catch {
    // A getter threw. The answer matters more than its details.
    return { value: undefined, isCut: false };
  }
}

function copy(root: unknown, maxBytes: number, written: WeakSet<object> | undefined): BoundedJson {
  let room = maxBytes;
  function replacer(this: Record<string, unknown>, key: string, value: unknown): unknown {
    // `value` has been through `toJSON`, which for an axios error lists its headers.
    if (room < 0 || value === undefined || isError(this[key])) return undefined;
    const shown =
      isObject(value) && written?.has(value)
        ? '[Repeated]'
        : typeof value === 'bigint'
          ? String(value)
          : value;
    room -=
      (Array.isArray(this) ? 1 : key.length + 4) +
      (isObject(shown) ? 2 : Buffer.byteLength(JSON.stringify(shown) ?? ''));
    if (room < 0) return undefined;
    if (isObject(shown)) written?.add(shown);
    if (!Array.isArray(shown)) return shown;
    // Past the room, each further item would still be written, as null.
    return shown.length * 2 > room ? shown.slice(0, Math.ceil(room / 2) + 1) : shown;
  }
  const text = stringify(root, replacer) ?? 'null';
  const value = JSON.parse(text, room < 0 ? withoutNullTail : undefined) as unknown;
  return { value: value ?? undefined, isCut: room < 0 };
}

function withoutNullTail(_key: string, value: unknown): unknown {
  return Array.isArray(value) ? value.slice(0, value.findLastIndex((item) => item !== null) + 1) : value;
}
