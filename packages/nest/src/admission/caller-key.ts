import { ProgrammingException } from '../../../core/src/index.js';
import { boundedKey, type Runtime } from '../../../core/src/internal.js';
import { isObject, read } from '../../../platform/src/internal.js';
import { toText, USER_IDS, userOf } from '../request/user.js';
import type { ParsedRouteLimit } from './route-limit.options.js';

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
