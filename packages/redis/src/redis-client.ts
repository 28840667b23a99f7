import { read } from '../../errors/src/internal.js';

/** An ioredis `Redis` or `Cluster`. */
export interface RedisClient {
  defineCommand(name: string, definition: { lua: string; numberOfKeys: number }): void;
}

/** A script's keys, and then its other arguments. */
export type ScriptArguments = (string | number)[];

/** Gives the client these scripts, under names that have their format. Returns the function that runs one. */
export function defineScripts<Name extends string>(
  client: RedisClient,
  format: string,
  scripts: Readonly<Record<Name, string>>,
  numberOfKeys: number,
): (script: Name, ...args: ScriptArguments) => Promise<unknown> {
  const commandName = (script: string): string => `breakwater:${format}:${script}`;
  for (const [name, lua] of Object.entries<string>(scripts))
    client.defineCommand(commandName(name), { lua, numberOfKeys });
  return async (script, ...args) =>
    (read(client, commandName(script)) as (...args: ScriptArguments) => unknown).apply(client, args);
}
