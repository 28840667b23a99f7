import { Redis, type RedisOptions } from 'ioredis';
import { RedisServer } from '../../redis-server/src/index.js';
import { afterTest } from './fixtures.js';
import { describeWith } from './programs.js';

export const describeWithRedis = describeWith(
  'redis-server',
  'install Redis (Debian: apt-get install redis-server)',
);

/** A server that is stopped when the test ends. */
export async function startRedis(...flags: string[]): Promise<RedisServer> {
  const server = await RedisServer.start(...flags);
  afterTest(() => server.stop());
  return server;
}

/** A client with ioredis's defaults, closed when the test ends. */
export function connect(
  server: RedisServer,
  options: Pick<RedisOptions, 'lazyConnect' | 'keyPrefix'> = {},
): Redis {
  const client = new Redis(server.url, options).on('error', () => undefined);
  afterTest(() => client.disconnect());
  return client;
}
