import { LRUCache } from '../../../platform/src/internal.js';
import type { Target } from '../adapter/client-adapter.js';
import { type Environment, Server } from '../rules/server.js';

const MAX_ADDRESSES = 1_000;

const SERVER = Symbol('server');
const FOUND_IN = Symbol('found in');

/** A target lasts as long as its connection, and remembers its server until the list changes. */
type RememberingTarget = Target & { [SERVER]?: Server | undefined; [FOUND_IN]?: object };

interface Host extends Environment {
  readonly isInUse: boolean;
  isExcepted(address: string): boolean;
}

/** The servers that were called most recently. */
export class ServerList {
  /** By address, or by the path of a local socket. */
  readonly byKey = new LRUCache<string, Server>({
    max: MAX_ADDRESSES,
    dispose: (server) => {
      this.version = {};
      server.stop();
    },
  });
  /** Replaced at each change. The order of use matters only then, and is too costly to update at each call. */
  private version = {};

  constructor(private readonly host: Host) {}

  /** Returns nothing for a server that is left alone. */
  of(target: RememberingTarget): Server | undefined {
    return target[FOUND_IN] === this.version ? target[SERVER] : this.findOrAdd(target);
  }

  private findOrAdd(target: RememberingTarget): Server | undefined {
    const { host, byKey } = this;
    const key = target.socketPath ?? target.address;
    let server = byKey.get(key);
    if (!server) {
      if (!host.isInUse || host.isExcepted(target.address)) return undefined;
      byKey.set(key, (server = new Server(host)));
      this.version = {};
    }
    target[FOUND_IN] = this.version;
    return (target[SERVER] = server);
  }
}
