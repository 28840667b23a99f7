import { createHash } from 'node:crypto';
import { types } from 'node:util';
import { callMethod, read } from '../../../platform/src/internal.js';

/**
 * A digest that differs for values that differ, at any depth, and ignores the order of an object's fields.
 * `hashPayload` tells fewer values apart, and must stay as it is because outgoing keys are derived from it.
 */
export function fingerprintOf(root: unknown): string {
  const hash = createHash('sha256');
  const write = (type: string, content: string | Uint8Array): void => {
    hash.update(`${type} ${content.length} `).update(content);
  };
  // An object that was seen before is written as its number, so that a cycle ends.
  const seen = new Map<object, number>();
  // A stack of our own, since the client chooses how deep a body is.
  const pending = [root];
  while (pending.length > 0) {
    const value = pending.pop();
    // JSON escapes a lone surrogate, which UTF-8 would replace.
    if (typeof value === 'string') write('string', JSON.stringify(value));
    else if (typeof value === 'function') write('function', '');
    else if (typeof value !== 'object' || value === null) write(typeof value, String(value));
    else if (ArrayBuffer.isView(value))
      write('bytes', new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
    else if (types.isAnyArrayBuffer(value)) write('bytes', new Uint8Array(value));
    else if (seen.has(value)) write('seen', String(seen.get(value)));
    else {
      seen.set(value, seen.size);
      const [type, members] = membersOf(value);
      write(type, String(members.length));
      for (const member of members) pending.push(member);
    }
  }
  return hash.digest('base64url');
}

function membersOf(value: object): readonly [type: string, members: readonly unknown[]] {
  const has = (method: PropertyKey): boolean => typeof Reflect.get(value, method) === 'function';
  if (Array.isArray(value)) return ['array', value];
  // Dates, URLs, and the ids and decimals of databases.
  if (has('toJSON')) return ['json', [callMethod(value, 'toJSON')]];
  if (value instanceof Blob) return ['blob', [read(value, 'name'), value.size]];
  if (has(Symbol.asyncIterator) || has('on')) return ['stream', []];
  // FormData, URLSearchParams, Headers, Map and Set.
  if (has(Symbol.iterator) && has('entries')) return ['entries', [...(value as Iterable<unknown>)]];
  const names = Object.keys(value).toSorted();
  return ['object', names.flatMap((name) => [name, read(value, name)])];
}
