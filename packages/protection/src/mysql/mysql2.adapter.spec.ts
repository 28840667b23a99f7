import { afterAll, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { MySQL2Instrumentation } from '@opentelemetry/instrumentation-mysql2';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import core from 'mysql2';
import mysql from 'mysql2/promise';
import { Timeout } from 'nestjs-breakwater';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import type { MariadbServer } from '../../../../libs/servers/src/mariadb-server.js';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { afterTest, failureOf, gate, sleep, until, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithMariadb, startMariadb } from '../../../../libs/test-kit/src/mariadb.js';
import { appLogin } from '../../../../libs/test-kit/src/mysql-clients.js';
import { startProtectedRequests } from '../../../../libs/test-kit/src/protected-requests.js';
import { classifyFully } from '../../../errors/src/classify/classify.js';

const PATIENT = { databaseHold: '20s' } as const;
const REFUSED = { code: 'ECONNREFUSED' };

@Injectable()
class Impatient {
  @Timeout(300)
  run(work: () => Promise<unknown>): Promise<unknown> {
    return work();
  }
}

describeWithMariadb('protectClients with mysql2', () => {
  let server: MariadbServer;
  let proxy: CuttingProxy;
  const marks = async (): Promise<unknown[]> =>
    (await server.query('select name from test.marks order by name')).map(({ name }) => name);
  const counter = async (name: string): Promise<number> =>
    Number((await server.query(`show global status like '${name}'`))[0]?.Value);

  async function openPool(options: mysql.PoolOptions = {}): Promise<mysql.Pool> {
    const pool = mysql.createPool({ ...appLogin(server.port), ...options });
    afterTest(() => pool.end());
    afterTest(() => server.thaw());
    await pool.query('do 1');
    return pool;
  }

  /** A pool whose connections have no session state. */
  async function openProxiedPool(): Promise<mysql.Pool> {
    const pool = mysql.createPool({ ...appLogin(proxy.port), connectionLimit: 1 });
    afterTest(() => pool.end());
    await pool.query('select 1');
    return pool;
  }

  async function shutDown(): Promise<void> {
    afterTest(() => server.restart());
    await server.shutDown();
  }

  beforeAll(async () => {
    server = await startMariadb();
    proxy = await CuttingProxy.start(server.port);
    await server.query('create table test.marks (name varchar(64), id serial)');
  });
  beforeEach(async () => {
    proxy.forgetCuts();
    await server.query('delete from test.marks');
  });
  afterAll(() => (proxy.stop(), server.stop()));

  describe('when the server refuses connections', () => {
    it.each([
      ['its port', () => ({ port: server.port })],
      ['a name', () => ({ host: 'localhost' })],
      ['a proxy that accepts and closes', () => ({ port: proxy.port })],
    ])(
      'holds a single connection to %s, with the statements that are queued on it',
      async (_way, options) => {
        const { actions } = await startProtectedRequests(PATIENT);
        await openPool(options());
        await server.shutDown();

        const connection = core.createConnection({ ...appLogin(server.port), ...options() }).promise();
        const done = Promise.all([
          connection.query("insert into marks (name) values ('a')"),
          connection.end(),
        ]);
        await until(() => actions.includes('held'));
        await server.restart();
        await done;

        expect(await marks()).toEqual(['a']);
      },
    );

    it('gives the real error 3 s after the outage began, and at once from then on', async () => {
      const { actions } = await startProtectedRequests();
      const pool = await openPool();
      await shutDown();
      const began = performance.now();

      await expect(pool.query('select 1')).rejects.toMatchObject(REFUSED);
      expect(performance.now() - began).toBeGreaterThan(2_700);
      await until(() => performance.now() - began > 3_100);
      actions.length = 0;
      await expect(pool.query('select 1')).rejects.toMatchObject(REFUSED);
      expect(actions).toEqual([]);
    });

    it('lets a PoolCluster go on to its next node at once', async () => {
      const { actions } = await startProtectedRequests(PATIENT);
      const first = await CuttingProxy.start(server.port);
      const cluster = mysql.createPoolCluster({ removeNodeErrorCount: 1 });
      cluster.add('first', appLogin(first.port));
      cluster.add('second', appLogin(server.port));
      afterTest(() => cluster.end());
      const nodes = cluster.of('*', 'ORDER');
      (await nodes.getConnection()).destroy();
      first.stop();

      const connection = await nodes.getConnection();
      connection.release();

      expect([connection.config.port, actions]).toEqual([server.port, []]);
    });

    it('does not wait for a server that has never answered', async () => {
      const { actions } = await startProtectedRequests(PATIENT);

      await expect(mysql.createConnection(appLogin(await freePort()))).rejects.toMatchObject(REFUSED);
      expect(actions).toEqual([]);
    });

    it("keeps to the client's own connectTimeout", async () => {
      await startProtectedRequests(PATIENT);
      await openPool();
      await shutDown();

      const connecting = mysql.createConnection({ ...appLogin(server.port), connectTimeout: 200 });

      await expect(connecting).rejects.toMatchObject({ code: 'ETIMEDOUT' });
    });

    it('holds nothing for a request that has set a variable, which a new connection would lack', async () => {
      const { inRequest, actions } = await startProtectedRequests(PATIENT);
      const pool = await openPool({ connectionLimit: 1 });
      const work = async () => {
        await pool.query("set @tenant = 'a'");
        await shutDown();
        return pool.query('select 1');
      };

      expect([await failureOf(inRequest(work)), actions]).toMatchObject([REFUSED, []]);
    });

    it('fails held callers when the pool ends, and ends it cleanly', async () => {
      const { actions } = await startProtectedRequests(PATIENT);
      const pool = await openPool({ connectionLimit: 1 });
      await shutDown();
      const errors = Promise.all([failureOf(pool.query('select 1')), failureOf(pool.getConnection())]);
      await until(() => actions.length === 2);

      await pool.end();

      expect(await errors).toMatchObject([REFUSED, REFUSED]);
    });

    it('never sends the write of a caller whose timeout ended the hold, and still serves the next', async () => {
      const { app, inRequest, actions } = await startProtectedRequests(PATIENT, [Impatient]);
      const pool = await openPool({ connectionLimit: 1 });
      const write = (name: string) => pool.query('insert into marks (name) values (?)', [name]);
      await server.shutDown();

      const late = failureOf(inRequest(() => app.get(Impatient).run(() => write('late'))));
      await until(() => actions.includes('held'));
      const patient = inRequest(() => write('patient'));
      await late;
      await server.restart();
      await patient;

      expect(await marks()).toEqual(['patient']);
    });
  });

  describe('when a connection is lost', () => {
    it.each(['query', 'execute'] as const)("sends a read of the pool's %s again", async (method) => {
      const { actions } = await startProtectedRequests();
      const pool = await openProxiedPool();
      proxy.cut('after', /'lost'/);

      const [rows] = await pool[method]("select 'lost' as word, ? as value", ['kept']);

      expect(rows).toEqual([{ word: 'lost', value: 'kept' }]);
      expect(actions).toEqual(['resent']);
      await pool.query("insert into marks (name) values ('a')");
      expect(await marks()).toEqual(['a']);
    });

    it.each(['query', 'execute'] as const)(
      'sends a read of %s as it was, though the app has reused its objects',
      async (method) => {
        const { actions } = await startProtectedRequests();
        const pool = await openProxiedPool();
        const shared = { sql: "select 'lost' as word, ? as who", values: ['alice'] };
        proxy.cut('after', /'lost'/);

        const reading = pool[method](shared);
        await until(() => actions.length === 1);
        [shared.sql, shared.values[0]] = ['select ? as other', 'bob'];

        expect((await reading)[0]).toEqual([{ word: 'lost', who: 'alice' }]);
      },
    );

    it('sends a read three times at most', async () => {
      await startProtectedRequests();
      const pool = await openProxiedPool();
      const before = await counter('Com_select');
      proxy.cutEvery('after', /'lost'/);

      await expect(pool.query("select 'lost'")).rejects.toMatchObject({ fatal: true });

      expect((await counter('Com_select')) - before).toBe(3);
    });

    it.each(['query', 'execute'] as const)(
      'does not repeat the write that a view hides from %s',
      async (method) => {
        await startProtectedRequests();
        await server.query('create or replace sequence test.readings nocache');
        await server.query('create or replace view test.audited as select nextval(test.readings) as n');
        const pool = await openProxiedPool();
        proxy.cut('after', /needle/);

        await expect(pool[method]('select n, ? from audited', ['needle'])).rejects.toMatchObject({
          fatal: true,
        });

        await pool.query("insert into marks (name) values ('later')");
        expect(await marks()).toEqual(['later']);
        expect(await server.query('select nextval(test.readings) as n')).toEqual([{ n: 2 }]);
      },
    );

    it('never sends a write again', async () => {
      await startProtectedRequests();
      const pool = await openProxiedPool();
      proxy.cut('after', /insert/);

      await expect(pool.query("insert into marks (name) values ('a')")).rejects.toMatchObject({
        fatal: true,
      });

      expect(await marks()).toEqual(['a']);
    });

    it.each([
      ['set @tenant = 7', 'select 1'],
      ["set time_zone = '+05:00'", 'select now()'],
      ['use information_schema', 'select 1'],
      ['create temporary table marks (name text)', 'select * from marks'],
      ["select get_lock('nightly', 0)", 'select 1'],
      ['begin', 'select 1'],
      ["insert into marks (name) values ('a')", 'select last_insert_id()'],
      ["insert into marks (name) values ('a')", 'select @@last_insert_id'],
      ["insert into marks (name) values ('a')", 'select @@session.identity'],
    ])('after `%s`, does not send `%s` on another connection', async (first, read) => {
      const { actions } = await startProtectedRequests();
      const pool = await openProxiedPool();
      await pool.query(first);
      proxy.cut('after', /select/);

      await expect(pool.query(read)).rejects.toMatchObject({ fatal: true });
      expect(actions).toEqual([]);
    });

    it("does not let one caller's timeout end the wait of another, to whom the pool passes its slot", async () => {
      const { app, inRequest } = await startProtectedRequests(true, [Impatient]);
      const pool = await openPool({ connectionLimit: 1 });
      const taken = await pool.getConnection();
      const isQueued = gate();
      pool.once('enqueue', () => isQueued.open());
      const waiting = inRequest(() => pool.query("insert into marks (name) values ('a')"));
      await isQueued.promise;

      server.freeze();
      await failureOf(inRequest(() => app.get(Impatient).run(() => (taken.destroy(), sleep(600)))));
      server.thaw();
      await waiting;

      expect(await marks()).toEqual(['a']);
    });

    it("records each try of a read in OpenTelemetry's instrumentation", async () => {
      const exporter = new InMemorySpanExporter();
      const instrumentation = new MySQL2Instrumentation({ enabled: false });
      instrumentation.setTracerProvider(
        new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
      );
      // Jest's loader bypasses the hook that would apply this patch.
      const file = instrumentation
        .getModuleDefinitions()[0]!
        .files.find(({ name }) => /connection/.test(name))!;
      const { Connection } = core as unknown as { Connection: unknown };
      file.patch(Connection);
      afterTest(() => file.unpatch(Connection));
      await startProtectedRequests();
      const pool = await openProxiedPool();
      exporter.reset();
      proxy.cut('after', /'lost'/);

      expect((await pool.query("select 'lost' as word"))[0]).toEqual([{ word: 'lost' }]);

      // The copy stands between a START TRANSACTION and a ROLLBACK.
      expect(exporter.getFinishedSpans().map(({ status }) => status.code)).toEqual([2, 0, 0, 0]);
    });
  });

  it('keeps a connection on which the app itself asked for READ ONLY', async () => {
    const { actions } = await startProtectedRequests();
    const pool = await openPool({ connectionLimit: 1 });
    const first = await pool.getConnection();
    await first.query('start transaction read only');
    await expect(first.query("insert into marks (name) values ('a')")).rejects.toMatchObject({ errno: 1792 });
    await first.rollback();
    first.release();

    const [rows] = await pool.query('select connection_id() as id');

    expect(rows).toEqual([{ id: first.threadId }]);
    expect(actions).toEqual([]);
  });

  describe('when a call waits long', () => {
    const HASTY = { frozenAfter: 200 } as const;

    it('leaves a lock wait alone, and its probes leave no trace on the server', async () => {
      const { inRequest } = await startProtectedRequests({ frozenAfter: '1s' });
      const pool = await openPool();
      const locker = await pool.getConnection();
      await locker.query('lock tables marks write');
      const reading = inRequest(() => pool.query('select * from marks'));
      await until(async () =>
        (await server.query('show processlist')).some(({ State }) => /lock/.test(String(State))),
      );
      const [aborted, opened] = [await counter('Aborted_connects'), await counter('Connections')];

      await sleep(1_500);
      expect(await counter('Connections')).toBeGreaterThan(opened + 1);
      await locker.query('unlock tables');
      locker.release();

      expect((await reading)[0]).toEqual([]);
      await until(async () => (await counter('Threads_connected')) === 3);
      expect(await counter('Aborted_connects')).toBe(aborted);
    });

    it('cuts no stream, no read in a transaction, none after a write and none outside a request', async () => {
      const { inRequest } = await startProtectedRequests(HASTY);
      const pool = await openPool();
      const [first, second, third, fourth, fifth] = await Promise.all(
        [1, 2, 3, 4, 5].map(() => pool.getConnection()),
      );
      await first!.beginTransaction();
      await second!.query('set autocommit = 0');
      const [hasWritten, isFrozen] = [gate(), gate()];
      const afterWrite = inRequest(async () => {
        await third!.query("insert into marks (name) values ('a')");
        hasWritten.open();
        await isFrozen.promise;
        return third!.query('select 1');
      });
      await hasWritten.promise;
      server.freeze();
      isFrozen.open();
      const spared = [
        afterWrite,
        inRequest(() => first!.query('select 1')),
        inRequest(() => second!.query('select 1')),
        inRequest(() =>
          (fourth!.connection as unknown as core.Connection).query('select 1').stream().toArray(),
        ),
        fifth!.query('select 1'),
      ];
      const outcomes = spared.map(watch);

      for (let round = 0; round < 2; round++) await failureOf(inRequest(() => pool.query('select 1')));

      expect(outcomes.map(({ state }) => state)).toEqual(Array(5).fill('pending'));
      server.thaw();
      await Promise.all(spared);
    });

    it("keeps the app's only connection, and gives each later statement its own rows", async () => {
      const { inRequest } = await startProtectedRequests(HASTY);
      const connection = await mysql.createConnection(appLogin(server.port));
      afterTest(() => connection.end());
      server.freeze();

      const errors = await inRequest(() =>
        Promise.all(
          [connection.query("select 'a'"), connection.execute("select 'b'"), connection.ping()].map(
            failureOf,
          ),
        ),
      );
      server.thaw();

      expect(errors.map((error) => classifyFully(error).category)).toEqual(Array(3).fill('timeout'));
      expect((await connection.execute("select 'c' as word"))[0]).toEqual([{ word: 'c' }]);
    });

    it("keeps what the app has set on a pool's only connection", async () => {
      const { inRequest } = await startProtectedRequests(HASTY);
      const pool = await openPool({ connectionLimit: 1 });
      await pool.query("set @tenant = 'a'");
      server.freeze();

      await failureOf(inRequest(() => pool.query('select 1')));
      server.thaw();

      expect((await pool.query('select @tenant as tenant'))[0]).toEqual([{ tenant: 'a' }]);
    });

    it('takes no blocked event loop for a frozen server', async () => {
      const { inRequest } = await startProtectedRequests(HASTY);
      const pool = await openPool();

      const [rows] = await inRequest(() => {
        setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600));
        return pool.query('select 1 as one');
      });

      expect(rows).toEqual([{ one: 1 }]);
    });
  });
});
