import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { createClient, createClientPool } from 'redis';
import { freePort } from '../servers/src/free-port.js';
import { RedisServer } from '../servers/src/redis-server.js';

const ignore = () => undefined;

export const redisClients = {
  names: [
    'ioredis',
    'ioredis MULTI',
    'ioredis with auto-pipelining',
    'node-redis',
    "node-redis's pool",
    'BullMQ',
  ],
  async start(atEnd, { deadPort }) {
    // A replica with no master answers every read with MASTERDOWN.
    const orphan = ['--replicaof', '127.0.0.1', String(await freePort()), '--replica-serve-stale-data', 'no'];
    const [server, replica] = [await RedisServer.start(), await RedisServer.start(...orphan)];
    atEnd(() => Promise.all([server.stop(), replica.stop()]));
    const ioredis = (port, options) => {
      const client = new Redis({ host: '127.0.0.1', port, enableReadyCheck: false, ...options }).on(
        'error',
        ignore,
      );
      atEnd(() => client.disconnect());
      return client;
    };
    const nodeRedis = async (create, port, options) => {
      const client = create({ socket: { host: '127.0.0.1', port, reconnectStrategy: false } }, options).on(
        'error',
        ignore,
      );
      await client.connect();
      if (port !== deadPort) atEnd(() => client.destroy());
      return client;
    };

    const observer = ioredis(server.port);
    const arrived = () => observer.lrange('marks', 0, -1);
    const [plain, pipelining] = [{}, { enableAutoPipelining: true }].map((options) =>
      [server.port, replica.port].map((port) => ioredis(port, options)),
    );
    const down = ioredis(deadPort, { maxRetriesPerRequest: 0, retryStrategy: () => 1, lazyConnect: true });
    const [single, singleReplica] = [
      await nodeRedis(createClient, server.port),
      await nodeRedis(createClient, replica.port),
    ];
    const [pool, poolReplica] = await Promise.all(
      [server, replica].map(({ port }) => nodeRedis(createClientPool, port, { maximum: 2 })),
    );
    const queue = new Queue('marks', { connection: { host: '127.0.0.1', port: server.port } });
    await queue.waitUntilReady();
    atEnd(() => queue.close());

    return {
      ioredis: {
        write: (id) => plain[0].rpush('marks', id),
        arrived,
        refused: () => down.rpush('marks', 'never'),
        failedRead: () => plain[1].get('key'),
        afterwards: () => down.disconnect(),
      },
      'ioredis MULTI': { write: (id) => plain[0].multi().rpush('marks', id).exec(), arrived },
      'ioredis with auto-pipelining': {
        write: (id) => pipelining[0].rpush('marks', id),
        arrived,
        failedRead: () => pipelining[1].get('key'),
      },
      'node-redis': {
        write: (id) => single.rPush('marks', id),
        arrived,
        refused: () => nodeRedis(createClient, deadPort),
        failedRead: () => singleReplica.get('key'),
      },
      "node-redis's pool": {
        write: (id) => pool.rPush('marks', id),
        arrived,
        failedRead: () => poolReplica.get('key'),
      },
      BullMQ: {
        write: (id) => queue.add(id, {}),
        arrived: async () => (await queue.getWaiting(0, -1)).map(({ name }) => name),
      },
    };
  },
};
