// Real apps on a real server, also while it is away.
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { Body, Controller, Get, Post } from '@nestjs/common';
import { CircuitBreaker, Idempotent, RateLimit, ResilienceService, Retry } from 'nestjs-breakwater';
import pg from 'pg';
import { newClaim } from '../../../../libs/store-contracts/records.mjs';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { afterTest, failureOf, outage, refused, until } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { Database } from '../connection/database.js';
import { postgresStore } from '../index.js';

const RATE = { algorithm: 'sliding-window', limit: 5, burst: 5, per: 3_600_000 };
const takeFrom = (store) => store.take({ id: 'login', rate: RATE, key: 'ann', cost: 1, ahead: 0 });

@Controller()
class Routes {
  orders = [];

  @Get() @RateLimit({ limit: 2, per: '1h', by: (request) => request.query.user }) limited() {}

  @Post() @Idempotent({ scope: () => 'ann' }) order(@Body() order) {
    this.orders.push(order);
    return order;
  }

  @CircuitBreaker({ name: 'payments', shared: true, consecutiveFailures: 1, openFor: '5m' }) async pay() {
    throw outage();
  }

  @CircuitBreaker({ name: 'stock', shared: true }) async stock() {}
}

describeWithPostgres('postgresStore in an app', () => {
  let server, silenced;
  let [prefix, names] = ['', 0];
  const admin = async (sql) => (await server.pool.query(sql)).rows;
  const connectionTo = (port = server.port) => ({
    host: '127.0.0.1',
    port,
    user: 'app',
    database: 'postgres',
    application_name: `app ${++names}`,
  });
  const newFleet = () => void (prefix = `shop${++names}`);

  function open(connection = connectionTo()) {
    const store = postgresStore({ connection, prefix });
    afterTest(() => store.close());
    return store;
  }

  async function startProxy() {
    const proxy = await CuttingProxy.start(server.port);
    afterTest(() => proxy.stop());
    return proxy;
  }

  async function startMember(adapter = 'fastify', connection = connectionTo()) {
    const { app, get, logs } = await startApp(adapter, {
      controllers: [Routes],
      resilience: { store: open(connection) },
    });
    const service = app.get(ResilienceService);
    const headers = (key) => ({ 'content-type': 'application/json', 'idempotency-key': key });
    return {
      app,
      logs,
      service,
      routes: app.get(Routes),
      isUp: () => service.snapshot().store === 'up',
      visit: async (user) => (await get(`/?user=${user}`)).status,
      order: (key, body = '{}') => get('/', { method: 'POST', headers: headers(key), body }),
    };
  }

  async function reloadWith(setting, value) {
    const reload = async (statement) => {
      await admin(statement);
      await admin('select pg_reload_conf()');
    };
    const isSet = async () => (await admin(`show ${setting}`))[0][setting] === value;
    await reload(`alter system set ${setting} = ${value}`);
    await until(isSet);
    const undo = () =>
      reload(`alter system reset ${setting}`).then(() => until(async () => !(await isSet())));
    afterTest(undo);
    return undo;
  }

  /** Begun before the other tests and judged after them, since it takes the real 30 s. */
  async function silenceAConnection() {
    const proxy = await CuttingProxy.start(server.port);
    const database = new Database({ connection: connectionTo(proxy.port), isDedicated: true }, 'test');
    await database.query('select 1');
    proxy.silence();
    return { proxy, database, failure: failureOf(database.query('select 1')) };
  }

  beforeAll(async () => {
    server = await startPostgres('fsync=on');
    await admin('create role app login; grant create on database postgres to app');
    silenced = await silenceAConnection();
  });
  afterAll(async () => {
    await silenced.database.close();
    silenced.proxy.stop();
    await server.stop();
  });

  it('shares records, circuits and the list of processes', async () => {
    newFleet();
    const [a, b] = [await startMember(ADAPTERS[0]), await startMember(ADAPTERS[1])];
    const body = '{"z":"\\u0000\\ud800","a":1}';
    expect((await a.order('k', body)).text).toBe(body);
    await until(async () => (await b.order('k', body)).status !== 409);
    const repeat = await b.order('k', body);
    expect([repeat.text, repeat.headers.get('idempotent-replayed'), b.routes.orders]).toEqual([
      body,
      'true',
      [],
    ]);

    await failureOf(a.routes.pay());
    await until(() => b.service.breaker('payments').state === 'open');
    b.service.breaker('payments').reset();
    await until(() => a.service.breaker('payments').state === 'closed');
    await until(async () => (await a.service.fleet()).length === 2);
  });

  it('makes two queries a second when idle, and leaves no connection when the app closes', async () => {
    newFleet();
    const connection = connectionTo();
    const { app } = await startMember('fastify', connection);
    const { query } = pg.Client.prototype;
    let queries = 0;
    pg.Client.prototype.query = function (...args) {
      if (this.connectionParameters.application_name === connection.application_name) queries++;
      return query.apply(this, args);
    };
    const began = performance.now();
    await until(() => queries >= 8).finally(() => (pg.Client.prototype.query = query));
    // Each of the two rounds may begin at once, and one cleaning may fall in this time.
    expect(queries).toBeLessThanOrEqual(2 * Math.ceil((performance.now() - began) / 900) + 2);

    const connections = () =>
      admin(`select from pg_stat_activity where application_name = '${connection.application_name}'`);
    expect(await connections()).not.toEqual([]);
    await app.close();
    await until(async () => (await connections()).length === 0);
  });

  it("is no part of the app's transaction, no effect of its method, and no dependency", async () => {
    newFleet();
    const { port } = await startProxy();
    const store = open(connectionTo(port));
    const [client, claim] = [await server.pool.connect(), newClaim()];
    afterTest(() => client.release());
    await client.query('begin');
    await store.records.claim(claim);
    await client.query('rollback');
    expect(await store.records.find(claim)).toEqual({ state: 'running' });

    let runs = 0;
    class Client {
      @RateLimit({ limit: 100, per: '1h' }) async limited() {}
      @Retry({ maxAttempts: 2, delay: 1 }) async call() {
        await this.limited();
        if (++runs === 1) throw refused();
      }
    }
    const { app, resilience } = await startContext({ providers: [Client], resilience: { store } });
    await until(() => resilience.snapshot().store === 'up');
    await app.get(Client).call();
    expect(runs).toBe(2);
    expect(JSON.stringify(resilience.dependencies())).not.toContain(`:${port}`);
  });

  it("keeps limits answering while every pooled connection waits, and ignores pg's global parsers", async () => {
    newFleet();
    const original = pg.types.getTypeParser(114);
    pg.types.setTypeParser(114, String);
    afterTest(() => pg.types.setTypeParser(114, original));
    const store = open();
    await store.records.find(newClaim());
    const locker = await server.pool.connect();
    await locker.query('begin; lock table breakwater.records');
    const claims = Array.from({ length: 10 }, () => store.records.claim(newClaim()));
    const decision = await takeFrom(store);
    await locker.query('rollback').finally(() => locker.release());
    expect(decision).toMatchObject({ granted: true, remaining: 4 });
    expect(await Promise.all(claims)).toEqual(Array.from(claims, () => ({ state: 'claimed' })));
  });

  it('commits every change of a record to disk, also once synchronous_commit is turned off', async () => {
    newFleet();
    const early = open();
    await early.records.find(newClaim());
    await admin(`create table commits (setting text); grant insert on commits to app;
      create function note() returns trigger language plpgsql as
        $$ begin insert into commits values (current_setting('synchronous_commit')); return null; end $$;
      create constraint trigger note after insert or update or delete on breakwater.records
        initially deferred for each row when (current_setting('application_name') <> '') execute function note()`);
    afterTest(() => admin('drop function note cascade; drop table commits'));
    await reloadWith('synchronous_commit', 'off');

    for (const { records } of [early, open()]) {
      const [saved, freed] = [newClaim(), newClaim()];
      for (const claim of [saved, freed]) await records.claim(claim);
      await records.renew(saved);
      await records.end(saved, 'answer');
      await records.end(freed, undefined);
      await records.remove(saved);
    }
    expect(await admin('select setting, count(*)::int from commits group by 1')).toEqual([
      { setting: 'on', count: 12 },
    ]);
    expect(
      await new Database({ connection: connectionTo() }, 'test').query('show synchronous_commit'),
    ).toEqual([{ synchronous_commit: 'on' }]);
  });

  it('sends a claim and an answer again when the reply is lost, but counts a call once', async () => {
    newFleet();
    const proxy = await startProxy();
    const [store, claim] = [open(connectionTo(proxy.port)), newClaim()];
    await store.records.find(claim);
    proxy.cut('after', /claim_record/);
    expect(await store.records.claim(claim)).toEqual({ state: 'claimed' });
    proxy.cut('after', /set answer/);
    expect([await store.records.end(claim, 'answer'), proxy.accepted]).toEqual([true, 3]);

    proxy.cut('after', /take_from_window/);
    expect(await failureOf(takeFrom(store))).toMatchObject({ mayHaveRun: true });
    expect((await takeFrom(store)).remaining).toBe(3);
  });

  const OUTAGES = {
    'shut down': async () => (await server.shutDown(), () => server.startAgain()),
    frozen: async () => (server.freeze(), () => server.thaw()),
    'read-only': () => reloadWith('default_transaction_read_only', 'on'),
  };

  it.each(Object.keys(OUTAGES))(
    'while the server is %s keeps local limits, runs no keyed request, and then recovers',
    async (name) => {
      newFleet();
      const member = await startMember();
      await member.order('before');
      await until(async () => (await member.order('before')).status === 201);

      const recover = await OUTAGES[name]();
      afterTest(recover);
      expect([await member.visit('a'), await member.visit('a'), await member.visit('a')]).toEqual([
        200, 200, 429,
      ]);
      expect([(await member.order('during')).status, member.routes.orders.length, member.isUp()]).toEqual([
        503,
        1,
        false,
      ]);

      await recover();
      await until(member.isUp);
      await until(async () => (await member.order('during')).status === 201);
      expect([
        (await member.order('before')).headers.get('idempotent-replayed'),
        member.routes.orders.length,
      ]).toEqual(['true', 2]);
    },
  );

  it.each([
    ['shut down', /PostgreSQL at 127\.0\.0\.1:\d+\/postgres cannot be reached .*host and port/],
    ['read-only', /PostgreSQL at .* is read-only; point `connection` at the primary/],
  ])('starts while the server is %s, says so, and joins later', async (name, warning) => {
    newFleet();
    const recover = await OUTAGES[name]();
    afterTest(recover);
    const { logs, resilience } = await startContext({ resilience: { store: open() } });
    expect(logs.warnings).toContainEqual(expect.stringMatching(warning));
    await recover();
    await until(() => resilience.snapshot().store === 'up');
  });

  it('replaces a connection that was silent for 30 s', async () => {
    expect(await silenced.failure).toMatchObject({
      message: expect.stringContaining('silent for 30 s'),
      mayHaveRun: true,
    });
    expect(await silenced.database.query('select 1 as one')).toEqual([{ one: 1 }]);
  });
});
