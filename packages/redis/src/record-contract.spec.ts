import { afterAll, describe, expect, it } from '@jest/globals';
import { Cluster, Redis } from 'ioredis';
import { RedisServer } from '../../../libs/servers/src/redis-server.js';
import { newClaim, recordContract } from '../../../libs/store-contracts/records.mjs';
import { describeWithRedis, startClusterOfOne } from '../../../libs/test-kit/src/redis.js';
import { MemoryRecords } from '../../idempotency/src/storage/memory-records.js';
import { redisStore } from './index.js';

const stops = [];
afterAll(() => Promise.all(stops.map((stop) => stop())));

async function onRedis() {
  const server = await RedisServer.start();
  const client = new Redis(server.url);
  stops.push(() => (client.disconnect(), server.stop()));
  return Object.assign(redisStore(client, { prefix: 'shop' }).records, { client });
}

async function onCluster() {
  const server = await startClusterOfOne();
  const client = new Cluster([{ host: '127.0.0.1', port: server.port }]);
  stops.push(() => (client.disconnect(), server.stop()));
  return redisStore(client, { prefix: 'shop' }).records;
}

describe('in memory', () => {
  recordContract(async () => new MemoryRecords());

  it.each([
    ['large answers', 'a'.repeat(2 ** 18), 256],
    ['small answers', 'a', 100_000],
  ])('refuses only the caller who has filled their share with %s', async (_, answer, share) => {
    const store = new MemoryRecords();
    const keep = async (caller) => {
      const claim = newClaim({ user: undefined, caller });
      return (await store.claim(claim)).state === 'claimed' && store.end(claim, answer);
    };
    let kept = 0;
    while (await keep('ann')) kept++;
    expect([kept, await keep('bob')]).toEqual([share, true]);
  });
});
describeWithRedis('on Redis', () => recordContract(onRedis));
describeWithRedis('on a Redis cluster', () => recordContract(onCluster));

describeWithRedis('format r1', () => {
  it('is still read', async () => {
    const store = await onRedis();
    await store.client.hset('shop:r1:idempotency:{user}:key', {
      fingerprint: 'f',
      holder: 'h',
      leaseEnd: 0,
      answer: '{"format":1}',
    });
    expect(await store.claim(newClaim({ user: 'user', key: 'key' }))).toEqual({
      state: 'done',
      answer: '{"format":1}',
    });
  });
});
