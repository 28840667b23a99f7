import { isObject, sharedKey } from '../../../platform/src/internal.js';

/** A property, since HTTP/2 shows its socket only through a proxy. The socket also emits it when it is marked. */
export const KNOWN = Symbol.for(sharedKey('known-socket'));

interface Markable {
  [KNOWN]?: boolean;
  emit?(event: symbol): unknown;
}

/** Sets whether a watcher accounts for all that is sent on this socket. */
export function markSocket(socket: unknown, isKnown = true): void {
  if (!isObject(socket) || isKnownSocket(socket) === isKnown) return;
  (socket as Markable)[KNOWN] = isKnown;
  if (isKnown) (socket as Markable).emit?.(KNOWN);
}

export function isKnownSocket(socket: object | undefined): boolean {
  return (socket as Markable | undefined)?.[KNOWN] === true;
}
