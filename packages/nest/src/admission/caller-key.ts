import { ProgrammingException } from '../../../core/src/index.js';
import { boundedKey, type Runtime } from '../../../core/src/internal.js';
import { firstFound, isObject, read } from '../../../platform/src/internal.js';
import type { ParsedRouteLimit } from './route-limit.options.js';

const USER_IDS = ['id', 'sub', 'userId', 'user_id', '_id', 'uid', 'uuid'];

/** Whose allowance a request uses, or `undefined` to go by its address. The prefixes keep a name from being taken for one. */
export function callerKey(
  by: ParsedRouteLimit['by'],
  request: unknown,
  place: string,
  runtime: Runtime,
): string | undefined {
  if (by === 'endpoint') return 'endpoint';
  if (by === 'ip') return undefined;

  const found = by === 'user' ? userOf(request) : by(request);
  if (typeof read(found, 'then') === 'function') {
    throw new ProgrammingException(
      `${place}: by returned a promise; it must return a string, synchronously.`,
    );
  }
  const key = toText(found);
  if (!key && by === 'user' && isObject(read(request, 'user'))) {
    runtime.warnings.once(
      'user without id',
      () =>
        `${place}: request.user has none of ${USER_IDS.join(', ')}, so it is counted by address; use by: (request) => … to name its id.`,
    );
  }
  return key ? `${by === 'user' ? 'user' : 'key'}:${boundedKey(key)}` : undefined;
}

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
