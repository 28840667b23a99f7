import { firstFound, isObject, read } from '../../../platform/src/internal.js';

export const USER_IDS = ['id', 'sub', 'userId', 'user_id', '_id', 'uid', 'uuid'];

export function userOf(request: unknown): unknown {
  const user = read(request, 'user');
  return typeof user === 'string' ? user : firstFound(USER_IDS, (field) => read(user, field) ?? undefined);
}

export function toText(value: unknown): string | undefined {
  if (typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint')
    return String(value);
  // A database's id object prints itself. A plain object or a list may be whatever the client sent.
  const toString = isObject(value) && !Array.isArray(value) ? read(value, 'toString') : undefined;
  const text: unknown = typeof toString === 'function' ? toString.call(value) : undefined;
  return typeof text === 'string' && !text.startsWith('[object ') ? text : undefined;
}
