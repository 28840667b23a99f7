// The store, the queue and the outbox have limits of their own, and behave with the option as they do without it.
import { expect, it } from '@jest/globals';
import pg from 'pg';
import { RateLimit } from 'nestjs-breakwater';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { postgresJobs, postgresStore } from 'nestjs-breakwater/postgres';
import { redisStore } from 'nestjs-breakwater/redis';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { newClaim } from '../../../libs/store-contracts/records.mjs';
import { afterTest, failureOf, gate, sleep, until } from '../../../libs/test-kit/src/fixtures.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { startProtectedApp } from '../../../libs/test-kit/src/protected-app.js';
import { startFailover, startProxiedRedis } from '../../../libs/test-kit/src/redis-faults.js';
import { connect, describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { outsideCall } from '../../core/src/context/detached.js';

class Shop {
  readonly shipped = [];
  finished = Promise.resolve();

  @Tool('ship')
  async ship({ id }) {
    this.shipped.push(id);
    await this.finished;
  }

  @RateLimit({ name: 'quotes', limit: 1_000, per: '1m' })
  async quote() {
    return { price: 1 };
  }
}

async function start(options) {
  const started = await startProtectedApp(options, { imports: [ToolsModule.register()], providers: [Shop] });
  const tools = started.app.get(ToolExecutor);
  const succeeds = ({ ticket }) => until(async () => (await tools.status(ticket)).state === 'succeeded');
  return { ...started, tools, succeeds, shop: started.app.get(Shop) };
}

describeWithRedis('with Redis', () => {
  it('the queue leaves a replica by its own rule, and each job runs once', async () => {
    const failover = await startFailover();
    const { tools, shop, succeeds, actions } = await start({
      jobs: bullJobs({ connection: failover.url, prefix: 'test' }),
    });
    const running = gate();
    shop.finished = running.promise;
    const first = await tools.submit('ship', { id: 1 });
    await until(() => shop.shipped.length === 1);
    await failover.promote();
    failover.moveName();
    running.open();

    await succeeds(first);
    await succeeds(await tools.submit('ship', { id: 2 }));
    expect([shop.shipped, actions()]).toEqual([[1, 2], []]);
  });

  it("the store moves to the new primary without reconnecting the app's client", async () => {
    const failover = await startFailover();
    const client = connect(failover);
    const { shop, serve, actions } = await start({ store: redisStore(client, { prefix: 'test' }) });
    const { stream } = (await client.ping(), client);
    await failover.promote();
    failover.moveName();

    const onPrimary = connect(failover.replica);
    await until(async () => {
      expect((await serve(() => shop.quote())).status).toBe(200);
      return (await onPrimary.keys('*quotes*')).length > 0;
    });
    expect([client.stream === stream, actions()]).toEqual([true, []]);
  });

  it("a frozen Redis fails the app's own read, and the store goes by its own limit", async () => {
    const redis = await startProxiedRedis();
    const client = connect(redis);
    const store = redisStore(client, { prefix: 'test' });
    const { shop, serve, actions } = await start({ store, protectClients: { frozenAfter: 100 } });
    await client.ping();
    redis.proxy.silence({ newConnections: true });

    expect((await serve(() => shop.quote())).body).toEqual({ price: 1 });
    expect((await serve(() => client.get('key'))).status).toBe(504);
    expect(actions()).toEqual(['cut']);
    redis.proxy.resume();
    redis.proxy.dropConnections();
  });

  describeWithPostgres('and PostgreSQL', () => {
    it("the outbox's statements are not held, and it ships what is committed after a restart", async () => {
      const [postgres, redis] = [await startPostgres(), await startRedis()];
      afterTest(() => postgres.stop());
      const pool = new pg.Pool({
        host: '127.0.0.1',
        port: postgres.port,
        user: 'test',
        database: 'postgres',
      });
      afterTest(() => pool.end());
      pool.on('error', () => undefined);
      const refusals = [];
      const query = (sql, values) => {
        const result = pool.query(sql, values);
        failureOf(result).then(
          ({ code }) => refusals.push(code),
          () => undefined,
        );
        return result;
      };
      const jobs = bullJobs({
        connection: redis.url,
        prefix: 'test',
        outbox: { dialect: 'postgres', query },
      });
      const { tools, shop, succeeds } = await start({
        jobs,
        protectClients: { databaseHold: '10m' },
      });

      await postgres.shutDown();
      await until(() => refusals.includes('ECONNREFUSED'));
      const order = (async () => {
        const client = await pool.connect();
        await client.query('begin');
        const ticket = await tools.submit(
          'ship',
          { id: 1 },
          { transaction: (sql, values) => client.query(sql, values) },
        );
        await client.query('commit');
        client.release();
        return ticket;
      })();
      await postgres.startAgain();

      await succeeds(await order);
      expect(shop.shipped).toEqual([1]);
    });
  });
});

describeWithPostgres('with PostgreSQL alone', () => {
  it('the store and the queue are neither held in a restart nor cut in a freeze', async () => {
    const postgres = await startPostgres('fsync=on');
    afterTest(() => postgres.stop());
    const options = { connection: `postgres://test@127.0.0.1:${postgres.port}/postgres`, prefix: 'test' };
    const store = postgresStore(options);
    const { tools, shop, serve, succeeds, actions } = await start({
      store,
      jobs: postgresJobs(options),
      protectClients: { databaseHold: '10m', frozenAfter: 100 },
    });
    await succeeds(await tools.submit('ship', { id: 1 }));

    await postgres.shutDown();
    let failure;
    await serve(async () => void (failure = await failureOf(store.records.find(newClaim()))));
    expect(failure.message).toContain('cannot be reached');
    // Long enough for the queue's LISTEN connection to dial again.
    await sleep(2_000);
    // The test's own wait for the server would be held.
    await outsideCall(() => postgres.startAgain());
    await store.records.find(newClaim());

    postgres.freeze();
    const claimed = serve(() => store.records.claim(newClaim()));
    // The queue's own limit of 3 s is far beyond `frozenAfter`.
    expect((await serve(() => tools.status('unknown'))).status).toBe(503);
    postgres.thaw();
    expect((await claimed).body).toEqual({ state: 'claimed' });

    await succeeds(await tools.submit('ship', { id: 2 }));
    expect([shop.shipped, actions()]).toEqual([[1, 2], []]);
  });
});
