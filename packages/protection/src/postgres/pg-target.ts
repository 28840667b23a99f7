import { connect, Socket } from 'node:net';
import { toHostAndPort } from '../../../ledger/src/internal.js';
import type { Target } from '../adapter/client-adapter.js';
import { probeOn } from '../adapter/socket-probe.js';
import type { Client } from './pg-internals.js';

/** The server answers this with one byte, and needs no login for it. */
const SSL_REQUEST = Buffer.from([0, 0, 0, 8, 4, 210, 22, 47]);

export function socketPathOf({ host, port }: Client): string | undefined {
  return host.startsWith('/') ? `${host}/.s.PGSQL.${port}` : undefined;
}

/** The server of a client, or `undefined` if the client may reach it in a way of its own. */
export function targetOf(client: Client): Target | undefined {
  if (typeof client.host !== 'string' || !hasPlainSocket(client)) return undefined;
  const { host, port } = client;
  const socketPath = socketPathOf(client);
  const open = (): Socket => (socketPath ? connect(socketPath) : connect(port, host));
  return {
    kind: 'postgres',
    address: toHostAndPort(host, port),
    socketPath,
    probe: (onEnd) => probeOn(open(), SSL_REQUEST, onEnd),
  };
}

/** The `stream` option can be a tunnel, or a socket that the app has set up. A new socket would be neither. */
function hasPlainSocket({ connection, port, _connecting, _connected }: Client): boolean {
  const socket = connection?.stream;
  if (!(socket instanceof Socket) || Object.hasOwn(socket, 'connect')) return false;
  if (_connecting || _connected) return (socket.remotePort ?? port) === port;
  return socket.constructor === Socket && socket.eventNames().length === new Socket().eventNames().length;
}
