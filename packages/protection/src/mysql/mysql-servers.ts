import { toHostAndPort } from '../../../ledger/src/internal.js';
import { declaring, type Stop } from '../../../platform/src/internal.js';
import type { Target } from '../adapter/client-adapter.js';
import { probeOn } from '../adapter/socket-probe.js';
import type { Connection, ConnectionConfig } from './mysql2-client.js';

type ConnectionClass = new (options: { config: ConnectionConfig }) => Connection;

/** How long a probe that was greeted may take to log in and out. It is mysql2's default for connecting. */
const LOGIN_LIMIT_MS = 10_000;

const ignore = (): undefined => undefined;

/** Makes the targets of mysql2's pools and connections, and probes them with the app's own settings. */
export class MysqlServers {
  /** By the prototype of a configuration, since an app may have several copies of mysql2. */
  private readonly classes = new WeakMap<object, ConnectionClass>();
  private readonly probeConfigs = new WeakSet<ConnectionConfig>();

  /** `undefined` for what is left alone: a transport of the app's, the server's side, and a probe. */
  targetOf(config: ConnectionConfig): Target | undefined {
    if (config.stream || config.isServer || this.probeConfigs.has(config)) return undefined;
    const { host, port, socketPath } = config;
    return {
      kind: 'mysql',
      address: toHostAndPort(socketPath ?? host, port),
      socketPath,
      probe: (onEnd) => this.logIn(config, onEnd),
    };
  }

  noteConnection(connection: Connection): void {
    const plain = declaring(connection, 'handlePacket')?.constructor as ConnectionClass;
    this.classes.set(Object.getPrototypeOf(connection.config) as object, plain);
  }

  /** The server counts a login that is broken off, and blocks a host after enough of them. So the probe finishes it. */
  private logIn(original: ConnectionConfig, onEnd: (error?: unknown) => void): Stop {
    const prototype = Object.getPrototypeOf(original) as object;
    const PlainConnection = this.classes.get(prototype);
    if (!PlainConnection) {
      // Nothing is known of a server that this copy has not talked to, so it counts as alive.
      process.nextTick(onEnd);
      return ignore;
    }
    const settings = { ...Object.getOwnPropertyDescriptors(original), connectTimeout: { value: 0 } };
    const config = Object.create(prototype, settings) as ConnectionConfig;
    this.probeConfigs.add(config);
    const connection = new PlainConnection({ config }).on('error', ignore);
    const socket = connection.stream;
    // The server speaks first.
    const close = probeOn(socket, '', onEnd);
    connection.end(ignore);
    return () => (socket.bytesRead > 0 ? void socket.setTimeout(LOGIN_LIMIT_MS, close) : close());
  }
}
