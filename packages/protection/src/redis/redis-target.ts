import { connect, type NetConnectOpts, type Socket } from 'node:net';
import { type ConnectionOptions, connect as connectWithTls } from 'node:tls';
import { toHostAndPort } from '../../../ledger/src/internal.js';
import type { Target } from '../adapter/client-adapter.js';
import { probeOn } from '../adapter/socket-probe.js';

export interface RedisEndpoint {
  readonly host?: string | undefined;
  readonly port?: number | undefined;
  readonly path?: string | undefined;
  readonly family?: number | undefined;
}

/** The probe needs no login: NOAUTH is a reply too. */
const PING = '*1\r\n$4\r\nPING\r\n';

export function redisTarget(endpoint: RedisEndpoint, tls: ConnectionOptions | undefined): Target {
  const { host = 'localhost', port = 6379, path, family } = endpoint;
  const options = path ? { path } : { host, port, family };
  const open = (): Socket =>
    tls ? connectWithTls({ ...options, ...tls }) : connect(options as NetConnectOpts);
  return {
    kind: 'redis',
    address: path ? toHostAndPort(path, undefined) : toHostAndPort(host, port),
    socketPath: path,
    probe: (onEnd) => probeOn(open(), PING, onEnd),
  };
}
