import { Redis, type RedisOptions } from 'ioredis';
import { freePort } from '../../servers/src/free-port.js';
import { RedisServer } from '../../servers/src/redis-server.js';
import { afterTest, until } from './fixtures.js';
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

/** One node that holds every slot, and still refuses a script whose keys lie in several. Yours to stop. */
export async function startClusterOfOne(): Promise<RedisServer> {
  const flags = `--cluster-enabled yes --cluster-port ${await freePort()} --cluster-announce-ip 127.0.0.1`;
  const server = await RedisServer.start(...flags.split(' '));
  const admin = new Redis(server.url);
  await admin.cluster('ADDSLOTSRANGE', 0, 16_383);
  await until(async () => (await admin.cluster('INFO')).includes('cluster_state:ok'));
  admin.disconnect();
  return server;
}

/** A client with ioredis's defaults, closed when the test ends. */
export function connect(
  server: Pick<RedisServer, 'url'>,
  options: Pick<RedisOptions, 'lazyConnect' | 'keyPrefix'> = {},
): Redis {
  const client = new Redis(server.url, options).on('error', () => undefined);
  afterTest(() => client.disconnect());
  return client;
}
