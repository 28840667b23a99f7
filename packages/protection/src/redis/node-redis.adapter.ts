import type { ConnectionOptions } from 'node:tls';
import { read } from '../../../platform/src/internal.js';
import { commandTraits, NODE_REDIS, type Watch } from '../../../watchers/src/internal.js';
import type { ClientAdapter, Protection, Target } from '../adapter/client-adapter.js';
import { awaitReply } from './await-reply.js';
import { RedisSession } from './redis-session.js';
import { type RedisEndpoint, redisTarget } from './redis-target.js';

interface Client {
  /** The client behind one that `withTypeMapping` and its kin have made. */
  readonly _self?: Client;
  readonly options?: {
    readonly socket?: RedisEndpoint & { readonly tls?: boolean; readonly signal?: unknown };
    readonly pingInterval?: number;
    readonly clientSideCache?: unknown;
  };
}

interface Connection {
  readonly target: Target;
  readonly session: RedisSession;
}

/** node-redis reconnects by itself, so all that it needs is an end to a read on a frozen server. */
export const nodeRedisAdapter: ClientAdapter = (protection) => ({
  name: 'node-redis',
  files: [
    {
      ...NODE_REDIS,
      path: /^dist\/lib\/client\/index\.js$/,
      watch: (exports, watch) => protectClient(read(exports, 'default', 'prototype'), watch, protection),
    },
  ],
});

function protectClient(prototype: unknown, watch: Watch, protection: Protection): void {
  const connections = new WeakMap<Client, Connection>();
  const connectionOf = (proxy: Client): Connection => {
    const client = proxy._self ?? proxy;
    let connection = connections.get(client);
    if (!connection)
      connections.set(client, (connection = { target: targetOf(client), session: new RedisSession() }));
    return connection;
  };
  const follow = (client: Client, commands: unknown[], reply: unknown): unknown => {
    const { target, session } = connectionOf(client);
    const names = commands.map((command) => String(read(command, 0)));
    const reads = names.filter(
      (name) => session.send(commandTraits.get(name)) && !mayHaveOtherWaiters(client, name),
    );
    return typeof read(reply, 'then') === 'function'
      ? awaitReply(protection, target, reply as Promise<unknown>, reads.length === names.length)
      : reply;
  };

  watch.wrap<Client>(prototype, 'sendCommand', (client, args, send) =>
    follow(client, [args[0]], send.apply(client, args)),
  );
  watch.wrap<Client>(prototype, '_executePipeline', (client, args, execute) => {
    const commands = [args[0]].flat().map((command) => read(command, 'args'));
    return follow(client, commands, execute.apply(client, args));
  });
  watch.wrap<Client>(prototype, '_executeMulti', (client, args, execute) =>
    follow(client, [['EXEC']], execute.apply(client, args)),
  );
}

/** The cache shares one reply among callers, and the failure of the client's own PING is an `error` event. */
function mayHaveOtherWaiters({ options }: Client, name: string): boolean {
  return !!options?.clientSideCache || (!!options?.pingInterval && name.toUpperCase() === 'PING');
}

function targetOf({ options }: Client): Target {
  const { signal: _signal, ...socket } = options?.socket ?? {};
  return redisTarget(socket, socket.tls ? (socket as ConnectionOptions) : undefined);
}
