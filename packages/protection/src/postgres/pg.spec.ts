import { AsyncLocalStorage } from 'node:async_hooks';
import { errorMonitor } from 'node:events';
import { createRequire } from 'node:module';
import { describe, expect, it } from '@jest/globals';
import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { classify, TimeoutException } from 'nestjs-breakwater';
import { afterTest, failureOf, sleep, until, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithPgbouncer, startPgbouncer } from '../../../../libs/test-kit/src/pgbouncer.js';
import { describeWithPostgres } from '../../../../libs/test-kit/src/postgres.js';
import {
  insert,
  LONG_HOLD,
  PG_VERSIONS,
  startProtected,
  TestPostgres,
} from '../../../../libs/test-kit/src/protected-postgres.js';

const require = createRequire(import.meta.url);

describeWithPostgres('protectClients, with pg', () => {
  const database = new TestPostgres();

  describe('a statement that loses its connection', () => {
    it.each(PG_VERSIONS)('is sent again by %s if it is a read, twice at most', async (_, driver) => {
      const { actions } = await startProtected();
      const proxy = await database.proxy();
      const pool = await database.warmPool({ port: proxy.port }, driver);
      const read = { text: 'select $1::text as found', values: ['needle'] };

      proxy.cut('after', /needle/);
      expect((await pool.query(read)).rows).toEqual([{ found: 'needle' }]);
      expect(actions).toEqual(['resent']);

      proxy.cutEvery('after', /needle/);
      const before = proxy.accepted;
      expect(classify(await failureOf(pool.query(read))).delivery).toBe('unknown');
      expect(proxy.accepted - before).toBe(2);
    });

    it("is sent again for a callback, and for a pool with the app's own class of promises", async () => {
      const { actions } = await startProtected();
      const proxy = await database.proxy();
      class OwnPromise extends Promise {}
      const pool = await database.warmPool({ port: proxy.port, Promise: OwnPromise });

      proxy.cut('after', /needle/);
      const answer = await new Promise((resolve) =>
        pool.query('select $1::text as found', ['needle'], (...args) => resolve(args)),
      );
      proxy.cut('after', /needle/);
      const result = pool.query("select 'needle' as found");

      expect(answer).toMatchObject([undefined, { rows: [{ found: 'needle' }] }]);
      expect(result).toBeInstanceOf(OwnPromise);
      expect([(await result).rows, actions]).toEqual([[{ found: 'needle' }], ['resent', 'resent']]);
    });

    it("is sent again in its caller's own async context, where the app's hook reads the tenant", async () => {
      await startProtected();
      const proxy = await database.proxy();
      const pool = await database.warmPool({ port: proxy.port });
      const [tenant, seen] = [new AsyncLocalStorage(), []];
      const connect = pool.connect.bind(pool);
      pool.connect = (callback) => (seen.push(tenant.getStore()), connect(callback));

      proxy.cut('after', /needle/);
      await tenant.run('a', () => pool.query("select 'needle'"));
      proxy.cut('after', /needle/);
      await tenant.run('b', () => new Promise((resolve) => pool.query("select 'needle'", resolve)));

      expect(seen).toEqual(['a', 'a', 'b', 'b']);
    });

    it('is sent again when the server ends the connection under a read', async () => {
      const { actions } = await startProtected();
      const pool = await database.warmPool();
      const read = pool.query('select 1 as n from pg_sleep(0.5)');
      const terminate = `select pg_terminate_backend(pid) from pg_stat_activity where wait_event = 'PgSleep'`;
      await until(async () => (await database.rows(terminate)).length > 0);

      expect((await read).rows).toEqual([{ n: 1 }]);
      expect(actions).toEqual(['resent']);
    });

    it.each([
      insert('once'),
      `with made as (${insert('once')} returning name) select * from made`,
      `select 1; ${insert('once')}`,
      "select add_mark('once')",
    ])('is not sent again if it is %s', async (sql) => {
      await startProtected();
      await database.rows(
        'create or replace function add_mark(text) returns void as $$ insert into marks values ($1) $$ language sql',
      );
      const proxy = await database.proxy();
      const pool = await database.warmPool({ port: proxy.port });
      proxy.cut('after', /once/);

      await failureOf(pool.query(sql));

      expect(await database.marks()).toEqual(['once']);
    });

    it.each([
      "select set_config('app.tenant', '7', false)",
      "set app.tenant = '7'",
      "do $$ begin perform set_config('app.tenant', '7', false); end $$",
      'create temp table marks (name text)',
      'begin',
    ])('is not sent again after %s', async (setUp) => {
      await startProtected();
      const proxy = await database.proxy();
      const pool = await database.warmPool({ port: proxy.port, max: 1 });
      await pool.query(setUp);
      proxy.cut('before', /needle/);

      await failureOf(pool.query("select 'needle', current_setting('app.tenant', true) from marks"));

      expect(proxy.accepted).toBe(1);
    });

    it('does not repeat the write that a view hides, and leaves the pool writable', async () => {
      await startProtected();
      await database.rows(`create function note() returns int as $$ ${insert('read')} returning 1 $$ language sql;
        create view audited as select note()`);
      const proxy = await database.proxy();
      const pool = await database.warmPool({ port: proxy.port, max: 1 });
      proxy.cut('after', /audited/);
      proxy.cut('after', /needle/);

      expect(classify(await failureOf(pool.query('select * from audited'))).delivery).toBe('unknown');
      await pool.query("select 'needle'");
      await pool.query(insert('later'));

      expect(await database.marks()).toEqual(['later', 'read']);
    });

    it('is cut like any read if the server freezes under its copy', async () => {
      const { actions, inRequest } = await startProtected({ frozenAfter: '200ms' });
      const proxy = await database.proxy();
      const pool = await database.warmPool({ port: proxy.port, max: 2 });
      await Promise.all([0, 1].map(() => pool.query('select pg_sleep(0.05)')));
      proxy.cut('after', /needle/);
      pool.once('release', () => proxy.silence({ newConnections: true }));

      expect(await failureOf(inRequest(() => pool.query("select 'needle'")))).toBeInstanceOf(
        TimeoutException,
      );

      expect([actions, pool.totalCount]).toEqual([['resent', 'cut'], 0]);
    });

    it('is not sent again on a connection that is older than the protection', async () => {
      const proxy = await database.proxy();
      const pool = await database.warmPool({ port: proxy.port, max: 1 });
      await pool.query("set app.tenant = '7'");
      await startProtected();
      proxy.cut('before', /needle/);

      await failureOf(pool.query("select 'needle'"));

      expect(proxy.accepted).toBe(1);
    });

    it('is not sent again after it has run for a second', async () => {
      await startProtected();
      const proxy = await database.proxy();
      const pool = await database.warmPool({ port: proxy.port });
      proxy.cut('after', /pg_sleep/);

      await failureOf(pool.query('select pg_sleep(1.1)'));

      expect(proxy.accepted).toBe(1);
    });
  });

  describe('a write that is refused as read-only', () => {
    it.each([
      ['in a READ ONLY transaction', ['begin read only', insert('never'), 'rollback']],
      [
        'after SET TRANSACTION READ ONLY',
        ['begin', 'set transaction read only', insert('never'), 'rollback'],
      ],
      [
        'on a connection with a lock',
        ['select pg_advisory_lock(1)', 'set default_transaction_read_only = on', insert('never')],
      ],
    ])('costs no connection %s', async (_, statements) => {
      await startProtected();
      const pool = database.pool({ max: 1 });
      const client = await pool.connect();
      const errors: unknown[] = [];
      for (const sql of statements) await client.query(sql).catch((error: unknown) => errors.push(error));
      client.release();

      expect(errors).toMatchObject([{ code: '25006' }]);
      expect(pool.idleCount).toBe(1);
    });
  });

  describe('a checked-out connection that is lost', () => {
    it.each(PG_VERSIONS)(
      'gives its slot back under %s, and a later release does nothing',
      async (_, driver) => {
        const { actions } = await startProtected();
        const proxy = await database.proxy();
        const pool = database.pool({ port: proxy.port, max: 1 }, driver);
        const lost = await pool.connect();
        await lost.query('select pg_advisory_lock(1); select pg_advisory_unlock(1); begin');
        await lost.query(insert('undone'));
        proxy.dropConnections();

        const next = await pool.connect();
        await failureOf(lost.query('commit'));
        lost.release();

        expect([pool.totalCount, pool.idleCount]).toEqual([1, 0]);
        await next.query(insert('a'));
        next.release();
        expect(() => next.release()).toThrow('already been released');
        expect(await database.marks()).toEqual(['a']);
        expect(actions).toEqual(['reclaimed']);
      },
    );

    it.each(['select pg_advisory_lock(2)', 'listen news'])(
      'still throws its unheard error after %s',
      async (sql) => {
        await startProtected();
        const pool = database.pool({ max: 1 });
        const client = await pool.connect();
        await client.query(sql);

        // From a socket's callback, this throw would end the process.
        expect(() => client.connection.emit('error', new Error('read ECONNRESET'))).toThrow('ECONNRESET');
        await until(() => pool.totalCount === 0);
      },
    );
  });

  describe('a frozen server', () => {
    it('fails a read after 5 s, and lets a COMMIT and a read in a transaction wait', async () => {
      const { inRequest } = await startProtected();
      const pool = database.pool();
      const [committing, reading] = [await pool.connect(), await pool.connect()];
      await committing.query(`begin; ${insert('a')}`);
      await reading.query('begin');
      await pool.query('select 1');
      database.freeze();

      const [commit, inTransaction] = [
        inRequest(() => committing.query('commit')),
        inRequest(() => reading.query('select 1')),
      ];
      const waiting = [watch(commit), watch(inTransaction)];
      const began = performance.now();
      expect(await failureOf(inRequest(() => pool.query('select 1')))).toBeInstanceOf(TimeoutException);
      expect(performance.now() - began).toBeGreaterThan(4_500);
      expect(waiting).toEqual([{ state: 'pending' }, { state: 'pending' }]);

      database.server.thaw();
      expect(await commit).toMatchObject({ command: 'COMMIT' });
      await inTransaction;
      for (const client of [committing, reading]) client.release(true);
      expect(await database.marks()).toEqual(['a']);
    });

    it("leaves a single client usable, and gives no later statement the cut read's rows", async () => {
      const { inRequest } = await startProtected({ frozenAfter: '200ms' });
      const client = database.client();
      await client.connect();
      database.freeze();

      expect(await failureOf(inRequest(() => client.query('select 1 as n')))).toBeInstanceOf(
        TimeoutException,
      );
      database.server.thaw();

      expect((await client.query('select 2 as n')).rows).toEqual([{ n: 2 }]);
    });

    it('frees the pool of connections that stay silent for good', async () => {
      const { inRequest } = await startProtected({ frozenAfter: '200ms' });
      const proxy = await database.proxy();
      const pool = await database.warmPool({ port: proxy.port, max: 1 });
      const client = await pool.connect();
      proxy.silence({ newConnections: true });

      await failureOf(inRequest(() => client.query('select 1')));
      proxy.resume();
      client.release();

      await pool.query(insert('a'));
      expect(await database.marks()).toEqual(['a']);
    });

    it('is not seen in a slow statement, a lock wait, a full pool or a blocked event loop', async () => {
      const { actions, inRequest } = await startProtected({ frozenAfter: '2s' });
      const pool = await database.warmPool({ max: 2 });
      const locker = database.client();
      await locker.connect();
      await locker.query('begin; lock table marks');

      const reads = ['select pg_sleep(4.5)', 'select * from marks', 'select name from marks'].map((sql) =>
        inRequest(() => pool.query(sql)),
      );
      await until(() => pool.totalCount === 2 && pool.waitingCount === 1);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2_200);
      await sleep(2_200);
      await locker.query('rollback');

      await Promise.all(reads);
      expect(actions).toEqual([]);
    });
  });

  it('adds no further listener to a connection for each app that uses it', async () => {
    const pool = await database.warmPool({ max: 1 });
    const counts = new Set<string>();
    for (let apps = 0; apps < 3; apps++) {
      const { app } = await startProtected();
      const client = await pool.connect();
      await client.query('select 1');
      counts.add(`${client.connection.listenerCount('readyForQuery')} ${client.listenerCount(errorMonitor)}`);
      client.release();
      await app.close();
    }

    expect(counts.size).toBe(1);
  });

  describeWithPgbouncer('behind PgBouncer', () => {
    it('makes each write once through a restart, and sends a lost read again', async () => {
      const { actions } = await startProtected(LONG_HOLD);
      const proxy = await database.proxy();
      const pool = await database.warmPool({
        port: await startPgbouncer(proxy.port, { server_login_retry: 0 }),
      });
      proxy.cut('after', /needle/);
      expect((await pool.query("select 'needle' as found")).rows).toEqual([{ found: 'needle' }]);
      expect(actions).toEqual(['resent']);

      proxy.cut('after', /once/);
      await failureOf(pool.query(insert('once')));
      await database.server.shutDown();
      const write = pool.query(insert('later')).then(
        () => ['later'],
        () => [],
      );
      await database.server.startAgain();

      const written = await write;
      expect(await database.marks()).toEqual([...written, 'once']);
    });

    it('cuts nothing when the server is frozen, since the pooler answers the probe', async () => {
      const { inRequest } = await startProtected({ frozenAfter: '1s' });
      const pool = await database.warmPool({ port: await startPgbouncer(database.port, {}) });
      database.freeze();

      const read = inRequest(() => pool.query('select 1 as n'));
      await sleep(1_500);
      database.server.thaw();

      expect((await read).rows).toEqual([{ n: 1 }]);
    });
  });

  it.each(['before', 'after'])(
    "works beside OpenTelemetry's instrumentation, when that patches pg %s it",
    async (order) => {
      const exporter = new InMemorySpanExporter();
      const instrumentation = new PgInstrumentation({ enabled: false });
      instrumentation.setTracerProvider(
        new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
      );
      // Jest's loader has no hook for it, so it is handed the modules.
      const instrument = (): void => {
        for (const definition of instrumentation.getModuleDefinitions()) {
          definition.patch!(require(definition.name));
          afterTest(() => definition.unpatch!(require(definition.name)));
        }
      };
      if (order === 'before') instrument();
      const { untilHeld } = await startProtected(LONG_HOLD);
      if (order === 'after') instrument();
      const proxy = await database.proxy();
      const pool = await database.warmPool({ port: proxy.port });
      proxy.cut('after', /needle/);
      await pool.query("select 'needle'");
      await database.shutDownUnder(pool);
      const write = pool.query(insert('a'));
      await untilHeld();
      await database.server.startAgain();
      await write;

      const statements = exporter.getFinishedSpans().map(({ attributes }) => attributes['db.query.text']);
      expect(statements.filter((text) => /needle|insert/.test(String(text)))).toEqual([
        "select 'needle'",
        "select 'needle'",
        insert('a'),
      ]);
      expect(await database.marks()).toEqual(['a']);
    },
  );
});
