// A whole Nest app on the built package. Its ESM and CommonJS builds run side by side, and meet the same outages.
import { type ChildProcess, execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { afterAll, afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import { ask } from '../../../../libs/load/src/child.js';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import { afterTest, sleep, startServer, until, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';

const ESM = 'build/libs/processes/src/protected-app.js';
const SCRIPTS = { esm: ESM, cjs: ESM.replace(/js$/, 'cjs') };
const OK = 201;

class App {
  private constructor(
    readonly format: string,
    readonly child: ChildProcess,
    private readonly url: string,
  ) {}

  static startBoth(protectClients: unknown): Promise<App[]> {
    const starts = Object.entries(SCRIPTS).map(async ([format, script]) => {
      const child = fork(script, [JSON.stringify(protectClients)], { execArgv: ['--no-warnings'] });
      const [url] = await Promise.race([once(child, 'message'), once(child, 'exit')]);
      if (typeof url !== 'string') throw new Error(`The ${format} app did not start`);
      return new App(format, child, url);
    });
    return Promise.all(starts);
  }

  /** Each app's ids begin with its format. */
  async call(route: string, { id = 'order', ...body } = {}) {
    const response = await fetch(`${this.url}/${route}`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ ...body, id: `${this.format} ${id}` }),
    });
    return { status: response.status, body: JSON.parse((await response.text()) || 'null') };
  }

  state() {
    return ask(this.child);
  }
}

let apps: App[] = [];

const twice = (value) => [value, value];
const callBoth = (route, body?) => Promise.all(apps.map((app) => app.call(route, body)));
const statusesOf = async (route, body?) => (await callBoth(route, body)).map(({ status }) => status);
const states = () => Promise.all(apps.map((app) => app.state()));
const untilBoth = (condition) => until(async () => (await states()).every(condition));
const untilGated = (count) =>
  until(async () => (await callBoth('countGated')).every(({ body }) => body === count));
const portOf = ({ url }) => Number(new URL(url).port);
const countsOf = async (action, port) =>
  (await states()).map(({ actions }) => actions[`${action} 127.0.0.1:${port}`] ?? 0);

/** A service that has answered both apps, and now refuses connections. */
async function stoppedService() {
  const service = await startServer(() => ({ headers: { connection: 'close' } }));
  expect(await statusesOf('charge', { url: service.url })).toEqual(twice(OK));
  await service.reset().stop();
  return service;
}

async function proxyTo(port) {
  const proxy = await CuttingProxy.start(port);
  afterTest(() => proxy.stop());
  return proxy;
}

/** Closes both apps, which must then have nothing open, and exit by themselves. */
async function expectCleanExit() {
  for (const { child } of apps) child.kill('SIGTERM');
  await untilBoth(({ sockets }) => sockets === 0);
  expect((await states()).map(({ timers }) => timers)).toEqual(twice([]));
  const exits = apps.map(({ child }) => once(child, 'exit'));
  for (const { child } of apps) child.disconnect();
  expect(await Promise.all(exits)).toEqual(twice([0, null]));
}

beforeAll(() => {
  const flags = [
    '--bundle',
    '--platform=node',
    '--packages=external',
    '--tsconfig-raw={}',
    '--log-level=error',
  ];
  execFileSync('node_modules/.bin/esbuild', [ESM, ...flags, '--format=cjs', `--outfile=${SCRIPTS.cjs}`]);
});

describeWithRedis('an app with protectClients', () => {
  describeWithDatabase('postgres', (postgres) => {
    const direct = () => ({ database: { port: postgres.port } });

    describe('and its default settings', () => {
      beforeAll(async () => void (apps = await App.startBoth(true)));
      afterEach(async () => {
        postgres.running.thaw();
        await postgres.running.startAgain();
        if (apps[0].child.connected) await callBoth('closeClients');
      });
      afterAll(() => apps.forEach(({ child }) => child.kill('SIGKILL')));

      it('fails only what was in flight when the database restarts', async () => {
        const inFlight = statusesOf('transact', { ...direct(), id: 'in flight', isGated: true });
        await untilGated(1);
        await postgres.running.shutDown();
        await callBoth('openGate');
        expect(await inFlight).toEqual(twice(503));

        const during = [statusesOf('read', direct()), statusesOf('transact', direct())];
        await until(async () => (await countsOf('held', postgres.port)).every((count) => count === 2));
        await postgres.running.startAgain();

        expect(await Promise.all(during)).toEqual([twice(OK), twice(OK)]);
        expect(await postgres.marks()).toEqual(['cjs order', 'esm order']);
      });

      it('makes one row and one POST when the service is down for a moment', async () => {
        const service = await stoppedService();
        const statuses = statusesOf('insertAndCharge', { ...direct(), url: service.url });
        await until(async () => (await countsOf('held', portOf(service))).every(Boolean));
        await service.listen();

        expect(await statuses).toEqual(twice(OK));
        expect(await postgres.marks()).toEqual(['cjs order', 'esm order']);
        expect(service.requests.map(({ body }) => body).toSorted()).toEqual(['cjs order', 'esm order']);
      });

      it('finds the new primary after a failover has left its connection read-only', async () => {
        const old = await startPostgres();
        afterTest(() => old.stop());
        await old.pool.query('create table marks (name text)');
        const address = await proxyTo(old.port);
        const transact = (id) => statusesOf('transact', { database: { port: address.port }, id });
        expect(await transact('before')).toEqual(twice(OK));

        address.switchTo(postgres.port);
        await old.pool.query('alter system set default_transaction_read_only = on');
        await old.pool.query('select pg_reload_conf()');
        const isReadOnly = async () => (await old.pool.query('show transaction_read_only')).rows[0];
        await until(async () => (await isReadOnly()).transaction_read_only === 'on');

        expect([await transact('refused'), await transact('after')]).toEqual([twice(503), twice(OK)]);
        expect(await postgres.marks()).toEqual(['cjs after', 'esm after']);
      });

      it('frees two transactions that hold a pool of two, and wait for it under a timeout', async () => {
        const database = { port: postgres.port, max: 2 };
        const stuck = [1, 2].map(() =>
          statusesOf('transact', { database, isGated: true, readsOnPool: true }),
        );
        await untilGated(2);
        await callBoth('openGate');

        // The first to time out gives back its connection, which may come in time for the other.
        const [first, second] = await Promise.all(stuck);
        for (const index of apps.keys())
          expect([[OK, 504], twice(504)]).toContainEqual([first[index], second[index]].toSorted());
        expect(await statusesOf('transact', { database, readsOnPool: true })).toEqual(twice(OK));
      });

      it('answers the reads of a frozen server, and lets a COMMIT and an INSERT wait for the thaw', async () => {
        const [redis, service] = [await startRedis(), await startServer()];
        const order = { ...direct(), redisUrl: redis.url, url: service.url };
        const commit = statusesOf('transact', { ...order, id: 'commit', isGated: true });
        await untilGated(1);
        await Promise.all([callBoth('read', order), callBoth('readCache', order)]);

        for (const server of [postgres.running, redis]) server.freeze();
        await callBoth('openGate');
        const insert = statusesOf('insertAndCharge', { ...order, id: 'insert' });
        const writes = [commit, insert].map(watch);
        // The INSERT takes the one idle connection, so that it is sent and the reads wait for new ones.
        await callBoth('countGated');
        const reads = await Promise.all(
          ['read', 'read', 'readCache'].map((route) => statusesOf(route, order)),
        );
        expect(reads).toEqual([twice(504), twice(504), twice(504)]);
        expect(writes.map(({ state }) => state)).toEqual(twice('pending'));

        for (const server of [postgres.running, redis]) server.thaw();
        expect([await commit, await insert]).toEqual([twice(OK), twice(OK)]);
        expect(await postgres.marks()).toEqual(['cjs commit', 'cjs insert', 'esm commit', 'esm insert']);
        expect([await statusesOf('read', order), await statusesOf('readCache', order)]).toEqual(
          twice(twice(OK)),
        );
      });

      it('charges once when a POST is answered 303, and the new address refuses connections', async () => {
        const receipts = await stoppedService();
        const payments = (await startServer()).always({ status: 303, headers: { location: receipts.url } });

        expect(await statusesOf('charge', { url: payments.url })).toEqual(twice(503));
        expect(await countsOf('held', portOf(receipts))).toEqual(twice(1));
        expect(payments.requests.map(({ body }) => body).toSorted()).toEqual(['cjs order', 'esm order']);
      });

      it("sends a lost read again, unless its connection had a tenant's setting", async () => {
        const address = await proxyTo(postgres.port);
        const readTenant = (id, tenant?) => {
          for (const { format } of apps) address.cut('before', new RegExp(`${format} ${id}`));
          return statusesOf('readTenant', { database: { port: address.port, max: 1 }, id, tenant });
        };

        expect(await readTenant('public')).toEqual(twice(OK));
        expect(await readTenant('private', 'acme')).toEqual(twice(503));
        expect(await countsOf('resent', address.port)).toEqual(twice(1));
      });

      it('fails nothing when the event loop is blocked for 6 s', async () => {
        const order = { ...direct(), redisUrl: (await startRedis()).url };
        await Promise.all([callBoth('read', order), callBoth('readCache', order)]);

        expect(await statusesOf('readWhileBlocked', order)).toEqual(twice(OK));
      });

      it('holds nothing more for a primary that stays down, so that its own failover is at once', async () => {
        const primary = await proxyTo(postgres.port);
        const order = { database: { port: primary.port }, standby: { port: postgres.port } };
        await callBoth('read', order);
        await callBoth('closeClients');
        primary.stop();

        for (let request = 0; request < 5; request++) {
          expect(await statusesOf('readWithFailover', order)).toEqual(twice(OK));
          await sleep(50);
        }
        expect(await countsOf('held', primary.port)).toEqual(twice(1));
      });

      it('adds no request to the three of an SDK that retries by itself', async () => {
        const service = (await startServer()).always('reset');
        await Promise.all(apps.map((app) => app.call('listModels', { url: `${service.url}/${app.format}` })));

        const paths = service.requests.map(({ url }) => url).toSorted();
        expect(paths).toEqual(['/cjs/models', '/esm/models'].flatMap((path) => [path, path, path]));
      });

      it('has no timer left after all those outages, and no socket after it closes', async () => {
        await untilBoth(({ timers }) => timers.length === 0);
        await expectCleanExit();
      });
    });

    it('holds 1,000 calls to an address at most, and fails them as it closes', async () => {
      apps = await App.startBoth({ databaseHold: '10m', httpHold: '10m' });
      afterTest(() => apps.forEach(({ child }) => child.kill('SIGKILL')));
      const [service, primary] = [await stoppedService(), await proxyTo(postgres.port)];
      const order = { database: { port: primary.port }, url: service.url, count: 1_010 };
      await callBoth('read', order);
      await callBoth('closeClients');
      primary.stop();

      await callBoth('startCalls', order);
      await untilBoth(({ background }) => background.failed >= 10);
      expect(await countsOf('held', portOf(service))).toEqual(twice(1_000));
      expect(await countsOf('held', primary.port)).toEqual(twice(1));
      expect((await states()).map(({ timers }) => timers.length > 0)).toEqual(twice(true));

      for (const { child } of apps) child.kill('SIGTERM');
      await untilBoth(({ background }) => background.failed === 1_011);
      await expectCleanExit();
    });
  });
});
