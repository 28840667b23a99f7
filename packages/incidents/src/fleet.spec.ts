// Incidents across real processes, on each store.
import { once } from 'node:events';
import { afterAll, afterEach, beforeAll, expect, it, jest } from '@jest/globals';
import { postgresStore } from 'nestjs-breakwater/postgres';
import { redisStore } from 'nestjs-breakwater/redis';
import { RedisServer } from '../../../libs/servers/src/redis-server.js';
import { outage, sleep, startServer, until } from '../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { startProcess } from '../../../libs/test-kit/src/processes.js';
import { connect, describeWithRedis } from '../../../libs/test-kit/src/redis.js';

const STORES = [
  {
    name: 'on Redis',
    describeStore: describeWithRedis,
    start: () => RedisServer.start(),
    urlOf: ({ url }) => url,
    open: (url, prefix) => redisStore(connect({ url }), { prefix }),
  },
  {
    name: 'on PostgreSQL',
    describeStore: describeWithPostgres,
    start: () => startPostgres(),
    urlOf: ({ port }) => `postgres://test@127.0.0.1:${port}/postgres`,
    open: (connection, prefix) => postgresStore({ connection, prefix }),
  },
];
/** A process saves once a second. */
const LAST_REPORT_MS = 2_000;

afterEach(() => void jest.restoreAllMocks());

async function startMember(...urls) {
  const child = startProcess('incident-member', ...urls);
  const [url] = await once(child, 'message');
  return { child, url };
}

for (const { name, describeStore, start, urlOf, open } of STORES) {
  describeStore(name, () => {
    let server;
    beforeAll(async () => void (server = await start()));
    afterAll(() => server.stop());
    const startApp = (store) => startContext({ resilience: { store, policies: { mail: {} } } });
    const failMail = ({ resilience }) =>
      Promise.allSettled([1, 2, 3].map(() => resilience.execute('mail', () => Promise.reject(outage()))));

    it('adds up two overlapping outages in three processes, of which one is killed', async () => {
      const servers = { pay: await startServer(), stock: await startServer() };
      const urls = [urlOf(server), servers.pay.url, servers.stock.url];
      const members = await Promise.all([1, 2, 3].map(() => startMember(...urls)));
      const errors = [];
      async function sendFor(ms, to = members) {
        const pairs = to.flatMap((member) => ['pay', 'stock'].map((path) => ({ member, path })));
        for (const end = Date.now() + ms; Date.now() < end; await sleep(40)) {
          await Promise.all(
            pairs.map(async ({ member, path }) => {
              const response = await fetch(`${member.url}/${path}`);
              await response.text();
              if (response.status >= 500) errors.push({ member, path, at: Date.now() });
            }),
          );
        }
      }
      const times = { pay: [], stock: [] };
      const turn = (path, behaviour) => (servers[path].always(behaviour), times[path].push(Date.now()));

      await sendFor(100);
      turn('pay', 'reset');
      await sendFor(2_200);
      turn('stock', 503);
      await sendFor(800);
      const [killed, ...survivors] = members;
      killed.child.kill('SIGKILL');
      const killedAt = Date.now();
      turn('pay', 'healthy');
      await sendFor(2_200, survivors);
      turn('stock', 'healthy');
      await sendFor(100, survivors);

      const isSure = ({ member, at }) => member !== killed || at < killedAt - LAST_REPORT_MS;
      const seen = (path) => errors.filter((error) => error.path === path);
      const { resilience } = await startApp(open(urlOf(server), 'shop'));
      await sleep(LAST_REPORT_MS);
      jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 180_000);
      const [stock, pay, ...others] = await resilience.incidents();
      expect([pay.dependency, stock.dependency, others]).toEqual([
        'payments',
        new URL(servers.stock.url).host,
        [],
      ]);
      for (const [path, incident] of Object.entries({ pay, stock })) {
        expect(Math.abs(incident.startedAt - times[path][0])).toBeLessThan(2_000);
        expect(Math.abs(incident.endedAt - times[path][1])).toBeLessThan(2_000);
        expect(incident.failedRequests).toBeGreaterThanOrEqual(seen(path).filter(isSure).length);
        expect(incident.failedRequests).toBeLessThanOrEqual(seen(path).length);
      }
    }, 90_000);

    it('saves as it closes, sends nothing while it is idle, and passes over a record of another version', async () => {
      const store = open(urlOf(server), 'closing');
      const calls = [jest.spyOn(store.incidents, 'save'), jest.spyOn(store.incidents, 'read')];
      const first = await startApp(store);
      await first.resilience.execute('mail', () => 'sent');
      await first.app.close();
      expect(calls.flatMap(({ mock }) => mock.calls)).toEqual([]);

      const second = await startApp(open(urlOf(server), 'closing'));
      await failMail(second);
      await second.app.close();
      const last = open(urlOf(server), 'closing');
      const { resilience } = await startApp(last);
      const [stored] = await last.incidents.read(60_000);
      await last.incidents.save('newer', stored.replace('1:', '2:').replace('mail', 'other'), false);
      await last.incidents.save('broken', '1:{', false);
      expect(await resilience.incidents()).toMatchObject([{ dependency: 'mail' }]);
    });

    it('lists its own while the store is frozen, and saves them once it is back', async () => {
      const [app, other] = [
        await startApp(open(urlOf(server), 'frozen')),
        await startApp(open(urlOf(server), 'frozen')),
      ];
      server.freeze();
      try {
        await failMail(app);
        expect(await app.resilience.incidents()).toMatchObject([{ dependency: 'mail' }]);
      } finally {
        server.thaw();
      }
      await until(async () => (await other.resilience.incidents()).length === 1);
    });
  });
}
