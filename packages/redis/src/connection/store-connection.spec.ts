import { Controller, Post } from '@nestjs/common';
import { Cluster } from 'ioredis';
import { Idempotent, ResilienceService } from 'nestjs-breakwater';
import { redisStore } from 'nestjs-breakwater/redis';
import { afterTest, failureOf, until } from '../../../../libs/test-kit/src/fixtures.js';
import { startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { connect, describeWithRedis } from '../../../../libs/test-kit/src/redis.js';
import {
  fakeIntervals,
  passSeconds,
  startFailover,
  startProxiedCluster,
  startProxiedRedis,
} from '../../../../libs/test-kit/src/redis-faults.js';

@Controller()
class Payments {
  charges = 0;

  @Post()
  @Idempotent({ scope: () => 'ann' })
  async pay() {
    return { charge: ++this.charges };
  }
}

async function startPayments(platform, client) {
  const store = redisStore(client, { prefix: 'shop' });
  const { app, url } = await startApp(platform, { controllers: [Payments], resilience: { store } });
  const pay = async (key) => {
    const response = await fetch(url, {
      method: 'POST',
      headers: { 'idempotency-key': `order-0000000000-${key}` },
    });
    return response.ok ? (await response.json()).charge : response.status;
  };
  return { pay, isUp: () => app.get(ResilienceService).snapshot().store === 'up' };
}

const countConnections = async (admin) =>
  (await admin.client('LIST', 'TYPE', 'NORMAL')).trim().split('\n').length;
const limit = (algorithm) => ({
  id: 'login',
  key: 'ann',
  cost: 2,
  ahead: 0,
  rate: { algorithm, limit: 10, burst: 10, per: 3_600_000 },
});

describeWithRedis('a store whose primary becomes a replica', () => {
  it.each(['express', 'fastify'])(
    "moves to the new primary on %s, and leaves the app's client alone",
    async (platform) => {
      const failover = await startFailover();
      const client = connect(failover);
      const { pay, isUp } = await startPayments(platform, client);
      const id = await client.client('ID');
      expect([await pay('a'), await pay('a'), failover.proxy.accepted]).toEqual([1, 1, 1]);
      await failover.promote();
      failover.moveName();

      expect([await pay('b'), await pay('b'), await pay('a')]).toEqual([2, 2, 1]);
      await until(isUp);
      expect(await client.client('ID')).toBe(id);
      expect((await failureOf(client.set('own', 1))).message).toMatch(/^READONLY/);
    },
  );

  it.each([
    ['is closed', (client) => client.disconnect(), 0],
    ['has reconnected', (client) => client.disconnect(true), 1],
  ])(
    "keeps the app's database and key prefix, and closes its connection once the client %s",
    async (_, act, left) => {
      const failover = await startFailover();
      const [client, admin] = [connect(failover, { keyPrefix: 'app:' }), connect(failover.replica)];
      await Promise.all([client.select(3), admin.select(3)]);
      const connections = await countConnections(admin);
      const store = redisStore(client, { prefix: 'shop' });
      await failover.promote();
      failover.moveName();

      expect((await store.take(limit('token-bucket'))).remaining).toBe(8);
      expect(await admin.keys('*')).toEqual([expect.stringMatching(/^app:shop:v1:token-bucket:/)]);
      act(client);
      await until(() => failover.proxy.accepted === 2 + left && ['end', 'ready'].includes(client.status));
      await until(async () => (await countConnections(admin)) === connections + left);
      // ioredis 5 selects its database again once it is ready, and leaves that unhandled if it is closed meanwhile.
      if (left) await client.ping();
    },
  );

  it.each([
    ['asks for the role', {}],
    ['does not ask for the role', { enableReadyCheck: false }],
  ])(
    'leaves a key free whose request failed before the name moved, with a client that %s',
    async (_, options) => {
      const failover = await startFailover();
      const { pay, isUp } = await startPayments('fastify', connect(failover, options));
      await failover.promote();
      expect(await pay('a')).toBe(503);
      const { accepted } = failover.proxy;
      await until(() => failover.proxy.accepted > accepted + 1);
      failover.moveName();

      await until(async () => (await pay('b')) === 1 && isUp());
      expect(await pay('a')).toBe(2);
    },
  );

  it('fails a script that waits for a primary when the client is closed', async () => {
    const failover = await startFailover();
    const client = connect(failover);
    await failover.promote();
    const announced = failureOf(
      redisStore(client, { prefix: 'shop' }).announce('payments', {
        key: '',
        change: 'reset',
        remainingMs: 0,
        id: 'a',
      }),
    );
    await until(() => failover.proxy.accepted >= 3);
    client.disconnect();
    expect((await announced).message).toMatch(/closed/);
  });
});

describeWithRedis('a store whose connection goes silent', () => {
  it.each([
    ['one server', async () => startProxiedRedis().then((redis) => ({ ...redis, client: connect(redis) }))],
    [
      'a cluster',
      async () => {
        const { proxy, nodes, options } = await startProxiedCluster();
        const client = new Cluster(nodes, options).on('error', () => undefined);
        afterTest(() => client.disconnect());
        return { proxy, client };
      },
    ],
  ])('replaces it after 30 s, and its replacement too, on %s', async (_, start) => {
    const { proxy, client } = await start();
    fakeIntervals();
    const { pay, isUp } = await startPayments('fastify', client);
    for (const [index, key] of ['a', 'b'].entries()) {
      await until(isUp);
      const { accepted } = proxy;
      proxy.silence();
      await passSeconds(29);
      expect(proxy.accepted).toBe(accepted);
      await passSeconds(10, () => proxy.accepted > accepted);
      expect([await pay(key), await pay(key)]).toEqual([index + 1, index + 1]);
    }
  });

  it("withdraws what the app's client still holds, so that it cannot undo later changes", async () => {
    const redis = await startProxiedRedis();
    const client = connect(redis);
    fakeIntervals();
    const store = redisStore(client, { prefix: 'shop' });
    const announce = (change) => store.announce('payments', { key: '', change, remainingMs: 0, id: change });
    await client.ping();
    redis.proxy.silence();
    const forced = failureOf(announce('forced'));
    const appsOwn = client.incr('visits');
    await passSeconds(31);
    expect((await forced).name).toBe('SilentConnectionError');
    await announce('reset');

    redis.proxy.dropConnections();
    expect(await appsOwn).toBe(1);
    expect(await store.notices('payments')).toMatchObject([{ change: 'reset' }]);
  });
});

describeWithRedis('a store whose answer is lost', () => {
  async function startStore() {
    const redis = await startProxiedRedis();
    const client = connect(redis);
    await client.ping();
    const loseAnswer = async (command) => {
      redis.proxy.cut('after', /shop/);
      expect((await failureOf(command())).message).toMatch(/^WITHDRAWN/);
    };
    return { store: redisStore(client, { prefix: 'shop' }), loseAnswer };
  }

  it.each(['sliding-window', 'token-bucket'])('counts a call once in a %s', async (algorithm) => {
    const { store, loseAnswer } = await startStore();
    await loseAnswer(() => store.take(limit(algorithm)));
    expect((await store.take(limit(algorithm))).remaining).toBe(6);
  });

  it('gives tokens back once', async () => {
    const { store, loseAnswer } = await startStore();
    await store.take(limit('token-bucket'));
    await loseAnswer((await store.take(limit('token-bucket'))).giveBack);
    expect((await store.take(limit('token-bucket'))).remaining).toBe(6);
  });

  it('sends a message to the fleet once', async () => {
    const { store, loseAnswer } = await startStore();
    const { cursor, now } = await store.members.sync('a');
    await loseAnswer(() => store.members.send('reset', now + 60_000));
    expect((await store.members.sync('a', undefined, cursor)).messages).toEqual(['reset']);
  });
});
