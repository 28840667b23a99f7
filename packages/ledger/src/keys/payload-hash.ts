import { createHash, type Hash } from 'node:crypto';
import { types } from 'node:util';
import { read } from '../../../platform/src/internal.js';

const MAX_DEPTH = 64;

/** A digest that is equal for equal payloads. It reads no stream, and keeps nothing. */
export function hashPayload(payload: unknown): string {
  const hash = createHash('sha256');
  // An object that was met before is written as its number, so that a cycle ends.
  const met = new Map<object, number>();
  const token = (type: string, content: string | Uint8Array): Hash =>
    hash.update(`${type} ${content.length} `).update(content);

  function write(value: unknown, depth: number): Hash {
    if (typeof value === 'function' || depth > MAX_DEPTH) return token('opaque', '');
    if (typeof value !== 'object' || value === null) return token(typeof value, String(value));
    if (ArrayBuffer.isView(value))
      return token('bytes', new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
    if (types.isAnyArrayBuffer(value)) return token('bytes', new Uint8Array(value));
    if (met.has(value)) return token('again', String(met.get(value)));

    met.set(value, met.size);
    const parts = partsOf(value);
    token('parts', String(parts.length));
    for (const part of parts) write(part, depth + 1);
    return hash;
  }
  return write(payload, 0).digest('base64url');
}

function partsOf(value: object): readonly unknown[] {
  if (Array.isArray(value)) return value;
  if (types.isDate(value)) return [value.getTime()];
  if (value instanceof URL) return [value.href];
  if (value instanceof Blob) return [read(value, 'name'), value.size];
  // A stream or a connection goes by its place among its equals.
  if (Symbol.asyncIterator in value || typeof read(value, 'on') === 'function') return [];
  // FormData, URLSearchParams, Headers, Map and Set.
  if (typeof read(value, 'entries') === 'function' && Symbol.iterator in value)
    return [...(value as Iterable<unknown>)];
  return Object.keys(value)
    .toSorted()
    .flatMap((key) => [key, read(value, key)]);
}
