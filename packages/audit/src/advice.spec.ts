import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { Controller, Get, Post } from '@nestjs/common';
import Bull from 'bull';
import { Redis } from 'ioredis';
import { CircuitBreaker, Fallback, ResilienceService, Timeout } from 'nestjs-breakwater';
import pg from 'pg';
import { CuttingProxy } from '../../../libs/test-kit/src/cutting-proxy.js';
import { afterTest, AMPLE_MS, sleep, until, watch } from '../../../libs/test-kit/src/fixtures.js';
import { startApp } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { prismaOn } from '../../../libs/test-kit/src/prisma.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';

const ignore = () => undefined;

describeWithRedis("the audit's advice", () => {
  describeWithPostgres('to an app with Bull, a cache and Prisma', () => {
    let postgres;
    beforeAll(async () => {
      postgres = await startPostgres();
      await postgres.pool.query('create table accounts (id int primary key, balance int)');
    });
    afterAll(() => postgres.stop());

    async function open({ resilience, poolOptions, guards = [], fallback = ignore } = {}) {
      const redisPort = Number(new URL((await startRedis()).url).port);
      const proxies = {
        redis: await CuttingProxy.start(redisPort),
        postgres: await CuttingProxy.start(postgres.port),
      };
      const guarded = (...target) => guards.forEach((guard) => guard(...target));
      const processed = [];
      class Shop {
        onModuleInit() {
          const [host, { port }] = ['127.0.0.1', proxies.redis];
          this.cache = new Redis({ host, port }).on('error', ignore);
          this.queue = new Bull('mails', { redis: { host, port } }).on('error', ignore);
          void this.queue.process(async ({ id }) => void processed.push(id));
          this.pool = new pg.Pool({
            host,
            port: proxies.postgres.port,
            user: 'test',
            database: 'postgres',
            ...poolOptions,
          });
          this.prisma = prismaOn(this.pool.on('error', ignore));
        }
        @guarded @fallback async price() {
          return await this.cache.get('price');
        }
        @guarded async mail() {
          await this.queue.add({});
        }
      }
      @Controller()
      class Routes {
        @Get('redis') price() {
          return shop.price();
        }
        @Get('postgres') async accounts() {
          return await shop.prisma.account.count();
        }
        @Post('mail') mail() {
          return shop.mail();
        }
      }
      const { app, get, post } = await startApp('express', {
        providers: [Shop],
        controllers: [Routes],
        resilience,
      });
      const shop = app.get(Shop);
      afterTest(() => {
        for (const client of [shop.cache, ...shop.queue.clients]) client.disconnect();
        void shop.queue.close(true).catch(ignore);
        for (const proxy of Object.values(proxies)) proxy.stop();
      });

      const expectHealthy = async () => {
        const before = processed.length;
        const answers = [await get('/redis'), await get('/postgres'), await post('/mail')];
        expect(answers.map(({ status }) => status)).toEqual([200, 200, 201]);
        await until(() => processed.length === before + 1);
      };
      await expectHealthy();
      // The proxies run in this process, so their own calls are seen too.
      const adviceUnder = (wanted) =>
        app
          .get(ResilienceService)
          .audit()
          .findings.filter(({ rule, message }) => rule === wanted && !message.includes('cutting-proxy'))
          .map(({ operation, message }) => `${operation}: ${message}`);
      /** Freezes both servers, and asks for a read of each. */
      const freeze = () => {
        for (const proxy of Object.values(proxies)) proxy.silence({ newConnections: true });
        return ['/redis', '/postgres'].map(async (path) => (await get(path)).status);
      };
      return { adviceUnder, expectHealthy, freeze };
    }

    const EXCEPTED = { protectClients: { except: ['127.0.0.1'] } };
    const OWN_LIMITS = {
      resilience: EXCEPTED,
      poolOptions: { statement_timeout: 2_000, query_timeout: AMPLE_MS },
      guards: [Timeout(AMPLE_MS), CircuitBreaker()],
    };

    it('begins with protectClients, for calls that a freeze leaves waiting', async () => {
      const { adviceUnder, freeze } = await open();
      expect(adviceUnder('unguarded')).toEqual(
        Array(2).fill(expect.stringContaining('Set protectClients: true')),
      );
      const reads = freeze().map(watch);
      await sleep(AMPLE_MS + 500);
      expect(reads.map(({ state }) => state)).toEqual(['pending', 'pending']);
    });

    it('protectClients removes the findings, and ends those waits', async () => {
      const { adviceUnder, freeze } = await open({ resilience: { protectClients: true } });
      expect(adviceUnder('unguarded')).toEqual([]);
      expect(await Promise.all(freeze())).toEqual([504, 504]);
    });

    it("names decorators and pg's own limits where protectClients does not apply", async () => {
      const { adviceUnder } = await open({ resilience: EXCEPTED });
      expect(adviceUnder('unguarded')).toEqual([
        expect.stringMatching(/redis.*Put @CircuitBreaker\(\) and a @Timeout.*Set no commandTimeout/),
        expect.stringMatching(/postgres.*Set statement_timeout and a longer query_timeout/),
      ]);
    });

    it('those remove the findings, spare an idle worker, and end the waits', async () => {
      const { adviceUnder, expectHealthy, freeze } = await open(OWN_LIMITS);
      await sleep(AMPLE_MS + 500);
      await expectHealthy();
      expect([adviceUnder('unguarded'), adviceUnder('fallback')]).toEqual([
        [],
        [expect.stringMatching(/^Shop.price: /)],
      ]);
      expect(await Promise.all(freeze())).toEqual([504, 504]);
    });

    it('the fallback for the read removes its finding, and answers in an outage', async () => {
      const { adviceUnder, freeze } = await open({ ...OWN_LIMITS, fallback: Fallback({ value: 'unknown' }) });
      expect(adviceUnder('fallback')).toEqual([]);
      expect(await Promise.all(freeze())).toEqual([200, 504]);
    });
  });
});
