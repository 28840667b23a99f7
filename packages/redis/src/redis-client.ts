import type { Cluster, Redis } from 'ioredis';
import type { ScriptArguments } from './connection/script-runner.js';
import { StoreConnection } from './connection/store-connection.js';

/** An ioredis `Redis` or `Cluster`. */
export interface RedisClient {
  defineCommand(name: string, definition: { lua: string; numberOfKeys: number }): void;
}

/** All the stores on one client share one connection, so that they add one set of listeners to it. */
const connections = new WeakMap<RedisClient, StoreConnection>();

/**
 * Returns the function that runs one of these scripts, under a name that has its format. A script is sent again if
 * its connection closes before the reply comes, so list in `unrepeatable` those that would then count twice.
 */
export function defineScripts<Name extends string>(
  client: RedisClient,
  format: string,
  scripts: Readonly<Record<Name, string>>,
  numberOfKeys: number,
  unrepeatable: readonly NoInfer<Name>[] = [],
): (script: Name, ...args: ScriptArguments) => Promise<unknown> {
  const connection = connections.get(client) ?? new StoreConnection(client as Redis | Cluster);
  connections.set(client, connection);
  return (script, ...args) => {
    const [name, isRepeatable] = [`breakwater:${format}:${script}`, !unrepeatable.includes(script)];
    return connection.run({ name, lua: scripts[script], numberOfKeys, isRepeatable }, args);
  };
}
