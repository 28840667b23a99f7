// One contract for the in-process limits and Redis's. Redis keeps the clock, so time here is real.
import { execFileSync } from 'node:child_process';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Cluster, Redis } from 'ioredis';
import { freePort } from '../../../libs/servers/src/free-port.js';
import { RedisServer } from '../../../libs/servers/src/redis-server.js';
import { sleep, until } from '../../../libs/test-kit/src/fixtures.js';
import { describeWithRedis } from '../../../libs/test-kit/src/redis.js';
import { LocalLimit } from '../../core/src/policies/rate-limit/local-limit.js';
import { rateOf } from '../../core/src/policies/rate-limit/rate-limit.options.js';
import { redisStore } from './index.js';

const HOUR = 3_600_000;
const aboutHours = (ms) => Math.round((ms / HOUR) * 100) / 100;

function contract(limitFor) {
  describe.each(['sliding-window', 'token-bucket'])('a %s', (algorithm) => {
    const create = (options) => limitFor(rateOf({ algorithm, per: HOUR, ...options }, 'test'));

    it('admits exactly its limit of many at once, per key', async () => {
      const take = create({ limit: 10 });
      const rulings = await Promise.all(
        Array.from({ length: 60 }, (_, index) => take(`key {${index % 2}}`, 0)),
      );
      const remaining = rulings.filter(({ granted }) => granted).map((decision) => decision.remaining);
      expect(remaining.toSorted()).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8, 9].flatMap((left) => [left, left]));
    });

    it('says when to come back, and does not count refusals', async () => {
      const take = create({ limit: 1 });
      expect(aboutHours((await take('a', 0)).resetMs)).toBe(1);
      for (let count = 0; count < 3; count++) {
        const { granted, waitMs, remaining } = await take('a', 0);
        expect([granted, aboutHours(waitMs), remaining]).toEqual([false, 1, 0]);
      }
    });

    it('leaves room for the calls that wait ahead, and says when they will be through', async () => {
      const [take, seen] = [create({ limit: 1 }), []];
      for (const ahead of [0, 0, 1, 2]) seen.push(await take('a', ahead));
      expect(seen.map(({ granted, waitMs }) => [granted, aboutHours(waitMs)])).toEqual([
        [true, 0],
        [false, 1],
        [false, 2],
        [false, 3],
      ]);
    });

    it('counts each call at its cost, and takes that back', async () => {
      const take = create({ limit: 1_000 });
      const [first, second, third] = [
        await take('a', 0, 600),
        await take('a', 0, 500),
        await take('a', 0, 400),
      ];
      expect([first.remaining, second.granted, third.remaining]).toEqual([400, false, 0]);
      await first.giveBack();
      expect([(await take('a', 0, 601)).granted, (await take('a', 0, 600)).granted]).toEqual([false, true]);
    });

    it('frees a cost once its time has passed', async () => {
      const take = create({ limit: 100, per: 300 });
      await take('a', 0, 90);
      await sleep((await take('a', 0, 100)).waitMs + 5);
      expect((await take('a', 0, 50)).granted).toBe(true);
    });

    it('takes a place back', async () => {
      const take = create({ limit: 1 });
      await (await take('a', 0)).giveBack();
      expect([(await take('a', 0)).granted, (await take('a', 0)).granted]).toEqual([true, false]);
    });

    it('admits again once the wait that it named has passed', async () => {
      const take = create({ limit: 2, per: 200 });
      let decision;
      do decision = await take('a', 0);
      while (decision.granted);
      await sleep(decision.waitMs + 5);
      expect((await take('a', 0)).granted).toBe(true);
    });
  });

  it('a bucket holds its burst, and refills one at a time', async () => {
    const [take, seen] = [
      limitFor(rateOf({ algorithm: 'token-bucket', limit: 10, burst: 2, per: HOUR }, 'test')),
      [],
    ];
    for (let count = 0; count < 3; count++) seen.push(await take('a', 0));
    expect(seen.map(({ granted, waitMs }) => [granted, aboutHours(waitMs)])).toEqual([
      [true, 0],
      [true, 0],
      [false, 0.1],
    ]);
  });
}

function inRedis(client) {
  let limits = 0;
  return (rate) => {
    const [store, id] = [redisStore(client(), { prefix: 'contract' }), `limit ${++limits}`];
    return (key, ahead, cost = 1) => store.take({ id, rate, key, cost, ahead });
  };
}

describe('in the process', () => {
  contract((rate) => {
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
  contract(inRedis(() => client));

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
  contract(inRedis(() => cluster));

  it('spreads its keys over the nodes, and keeps circuit notices', async () => {
    const store = redisStore(cluster, { prefix: 'contract' });
    await store.announce('payments', { key: '', change: 'forced', remainingMs: 1, id: 'n1' });
    expect(await store.notices('payments')).toMatchObject([{ change: 'forced', id: 'n1' }]);
    expect(
      Math.min(...(await Promise.all(cluster.nodes('master').map((node) => node.dbsize())))),
    ).toBeGreaterThan(0);
  });
});
