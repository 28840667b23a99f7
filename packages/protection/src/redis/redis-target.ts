import { connect, type NetConnectOpts } from 'node:net';
import { type ConnectionOptions, connect as connectWithTls } from 'node:tls';
import { toHostAndPort } from '../../../ledger/src/internal.js';
import type { Stop } from '../../../platform/src/internal.js';
import type { Target } from '../adapter/client-adapter.js';

export interface RedisEndpoint {
  readonly host?: string | undefined;
  readonly port?: number | undefined;
  readonly path?: string | undefined;
  readonly family?: number | undefined;
}

const PING = '*1\r\n$4\r\nPING\r\n';

export function redisTarget(endpoint: RedisEndpoint, tls: ConnectionOptions | undefined): Target {
  const { host = 'localhost', port = 6379, path, family } = endpoint;
  const options = path ? { path } : { host, port, family };
  return {
    kind: 'redis',
    address: path ? toHostAndPort(path, undefined) : toHostAndPort(host, port),
    socketPath: path,
    probe: (onEnd) => ping(options as NetConnectOpts, tls, onEnd),
  };
}

/** The probe needs no login: NOAUTH is a reply too. */
function ping(
  options: NetConnectOpts,
  tls: ConnectionOptions | undefined,
  onEnd: (error?: unknown) => void,
): Stop {
  const socket = tls ? connectWithTls({ ...options, ...tls } as ConnectionOptions) : connect(options);
  let isOver = false;
  const end = (error?: unknown): void => {
    if (isOver) return;
    isOver = true;
    onEnd(error);
  };
  socket.unref().on('error', end);
  socket.on('data', () => end()).on('close', () => end(new Error('The connection closed')));
  socket.write(PING);
  return () => {
    isOver = true;
    socket.destroy();
  };
}
