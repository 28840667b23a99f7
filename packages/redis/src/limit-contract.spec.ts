import { execFileSync } from 'node:child_process';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Cluster, Redis } from 'ioredis';
import { freePort } from '../../../libs/servers/src/free-port.js';
import { RedisServer } from '../../../libs/servers/src/redis-server.js';
import { limitContract, limitsIn } from '../../../libs/store-contracts/limits.mjs';
import { until } from '../../../libs/test-kit/src/fixtures.js';
import { describeWithRedis } from '../../../libs/test-kit/src/redis.js';
import { LocalLimit } from '../../core/src/policies/rate-limit/local-limit.js';
import { rateOf } from '../../core/src/policies/rate-limit/rate-limit.options.js';
import { redisStore } from './index.js';

const HOUR = 3_600_000;
const inRedis = (client) => limitsIn(() => redisStore(client(), { prefix: 'contract' }));

describe('in the process', () => {
  limitContract((rate) => {
    const limit = new LocalLimit();
    return async (key, ahead, cost = 1) => limit.take(key, { rate, cost }, ahead);
  });
});

describeWithRedis('in Redis', () => {
  let server, client;
  beforeAll(async () => {
    server = await RedisServer.start();
    client = new Redis(server.url);
  });
  afterAll(() => {
    client.disconnect();
    return server.stop();
  });
  limitContract(inRedis(() => client));

  it('keeps one small member for a large cost, beside those that 0.1.0 stored', async () => {
    const take = inRedis(() => client)(rateOf({ limit: 1_000_002, per: HOUR }, 'test'));
    await client.flushall();
    await take('a', 0, 1_000_000);
    const [key] = await client.keys('*');
    await client.zadd(key, Date.now(), 'a7f3c1de-0000-4000-8000-000000000000');
    expect([await client.zcard(key), (await take('a', 0)).remaining]).toEqual([3, 0]);
  });
});

describeWithRedis('in a Redis Cluster of three', () => {
  const servers = [];
  let cluster;
  beforeAll(async () => {
    while (servers.length < 3)
      servers.push(
        await RedisServer.start('--cluster-enabled', 'yes', '--cluster-port', String(await freePort())),
      );
    execFileSync('redis-cli', [
      '--cluster',
      'create',
      ...servers.map(({ port }) => `127.0.0.1:${port}`),
      '--cluster-yes',
    ]);
    const isReady = ({ port }) =>
      String(execFileSync('redis-cli', ['-p', String(port), 'cluster', 'info'])).includes('cluster_state:ok');
    await until(() => servers.every(isReady));
    cluster = new Cluster(servers.map(({ port }) => ({ host: '127.0.0.1', port })));
  });
  afterAll(() => {
    cluster.disconnect();
    return Promise.all(servers.map((server) => server.stop()));
  });
  limitContract(inRedis(() => cluster));

  it('spreads its keys over the nodes, and keeps circuit notices', async () => {
    const store = redisStore(cluster, { prefix: 'contract' });
    await store.announce('payments', { key: '', change: 'forced', remainingMs: 1, id: 'n1' });
    expect(await store.notices('payments')).toMatchObject([{ change: 'forced', id: 'n1' }]);
    expect(
      Math.min(...(await Promise.all(cluster.nodes('master').map((node) => node.dbsize())))),
    ).toBeGreaterThan(0);
  });
});
