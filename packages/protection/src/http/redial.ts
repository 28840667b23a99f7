// Node's own Happy Eyeballs gives a socket a new handle for each address that it tries. This does the same for each
// try of a hold, so the client sees one slow connection. The public hooks lie above the socket, and would hide it
// from the client's connect timeout, its `socket` event and its agent's `maxSockets`.
import { Socket } from 'node:net';
import { isObject, nodeProcess, read } from '../../../platform/src/internal.js';

const REINITIALIZE = Object.getOwnPropertySymbols(Socket.prototype).find(
  ({ description }) => description === 'kReinitializeHandle',
);

/** The oldest and the newest major version of Node whose sockets are known to work this way. */
const NODE_MAJORS = [20, 24] as const;

interface SocketInternals {
  _handle: { constructor: new (type: number) => object };
  ssl?: object | null;
  encrypted?: boolean;
  connecting: boolean;
}

const CLIENT_SOCKET = 0;

export function canRedial(): boolean {
  const major = Number.parseInt(nodeProcess.versions.node);
  return REINITIALIZE !== undefined && major >= NODE_MAJORS[0] && major <= NODE_MAJORS[1];
}

/** Whether the socket has a handle to replace, and keeps the process alive, as a hold would. */
export function isRedialable(socket: Socket): boolean {
  const handle = read(socket, '_handle', '_parent') ?? read(socket, '_handle');
  return isObject(handle) && (handle as { hasRef?(): boolean }).hasRef?.() === true;
}

/** After a failed try, makes the socket keep what is written to it until a later try connects. */
export function keepConnecting(socket: Socket): void {
  (socket as unknown as SocketInternals).connecting = true;
}

/** Gives a socket whose connection failed a new handle, so that `connect` can be called again. */
export function replaceHandle(socket: Socket): void {
  const internals = socket as unknown as SocketInternals;
  const reinitialize = Reflect.get(socket, REINITIALIZE!) as (handle?: object) => void;
  if (!internals.encrypted)
    return reinitialize.call(socket, new internals._handle.constructor(CLIENT_SOCKET));
  // Node carries the server name and the session over only if `ssl` is set, and clears it as it does so.
  internals.ssl = internals._handle;
  // A TLS socket makes its own handle. Wrapping another TLS handle would crash the process.
  reinitialize.call(socket);
  internals.ssl = internals._handle;
}
