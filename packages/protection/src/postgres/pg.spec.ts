import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { type AddressInfo, createServer, Socket } from 'node:net';
import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { classify, Timeout } from 'nestjs-breakwater';
import pg from 'pg';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { afterTest, failureOf, sleep, until, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithPgbouncer, startPgbouncer } from '../../../../libs/test-kit/src/pgbouncer.js';
import { describeWithPostgres } from '../../../../libs/test-kit/src/postgres.js';
import {
  insert,
  LONG_HOLD,
  startProtected,
  TestPostgres,
} from '../../../../libs/test-kit/src/protected-postgres.js';
import { loginTo } from '../../../../libs/test-kit/src/sql-clients.js';

const require = createRequire(import.meta.url);
const DRIVERS = { 'the newest pg': pg, 'an older pg': require('pg-copy') as typeof pg };
const ignore = (): undefined => undefined;
const REFUSED = { code: 'ECONNREFUSED' };

@Injectable()
class Limited {
  @Timeout('200ms')
  async run(work: () => Promise<unknown>): Promise<unknown> {
    return work();
  }
}

describeWithPostgres('protectClients, with pg', () => {
  const database = new TestPostgres();

  async function warmPool(options?: pg.PoolConfig, driver?: typeof pg): Promise<pg.Pool> {
    const pool = database.pool(options, driver);
    await pool.query('select 1');
    return pool;
  }

  async function shutDown(pool: pg.Pool): Promise<void> {
    await database.server.shutDown();
    await until(() => pool.totalCount === 0);
  }

  function bareClient(options: pg.ClientConfig = {}): pg.Client {
    const client = new pg.Client({ ...loginTo('postgres', database.port), ...options }).on('error', ignore);
    afterTest(() => client.end());
    return client;
  }

  describe('a server that refuses connections', () => {
    it.each(Object.entries(DRIVERS))(
      'is waited for by %s, in the async context of each caller',
      async (_, driver) => {
        const { untilHeld } = await startProtected(LONG_HOLD);
        const pool = await warmPool({ max: 1 }, driver);
        await shutDown(pool);
        const storage = new AsyncLocalStorage<string>();

        const calls = ['a', 'b'].map((name) =>
          storage.run(name, () => pool.query(insert(name)).then(() => storage.getStore())),
        );
        const withCallback = new Promise((resolve) =>
          pool.query('select $1::int as n', [7], (_error, { rows }) => resolve(rows)),
        );
        await untilHeld();
        await database.server.startAgain();

        expect(await Promise.all([...calls, withCallback])).toEqual(['a', 'b', [{ n: 7 }]]);
        expect(await database.marks()).toEqual(['a', 'b']);
        expect([pool.totalCount, pool.idleCount, pool.waitingCount]).toEqual([1, 1, 0]);
      },
    );

    it('is waited for until 3 s after the outage began, and not at all after that', async () => {
      const { actions } = await startProtected();
      const pool = await warmPool();
      await shutDown(pool);

      const began = performance.now();
      expect(await failureOf(pool.query(insert('never')))).toMatchObject(REFUSED);
      expect(performance.now() - began).toBeGreaterThan(2_500);
      await sleep(300);
      actions.length = 0;
      expect(await failureOf(pool.query(insert('never')))).toMatchObject(REFUSED);
      expect(actions).toEqual([]);
      await until(() => pool.totalCount === 0);
    });

    it('is waited for by a single client, which hears nothing of the failed tries', async () => {
      const { untilHeld } = await startProtected(LONG_HOLD);
      await shutDown(await warmPool());
      const client = bareClient();
      const heard: string[] = [];
      for (const event of ['connect', 'error', 'end'] as const)
        client.on(event as 'end', () => heard.push(event));

      const calls = Promise.all([client.connect(), client.query(insert('a'))]);
      await untilHeld();
      await database.server.startAgain();
      await calls;

      expect(heard).toEqual(['connect']);
      expect(await database.marks()).toEqual(['a']);
    });

    it('is waited for while it says that it is shutting down', async () => {
      const { untilHeld } = await startProtected(LONG_HOLD);
      const pool = await warmPool({ maxUses: 1 });
      // A smart shutdown waits for this client, and rejects each new login meanwhile.
      const last = bareClient();
      await last.connect();
      const [pidFile] = await database.rows("select pg_read_file('postmaster.pid') as text");
      process.kill(Number.parseInt(String(pidFile!.text)), 'SIGTERM');
      const unprotected = (): Promise<unknown> =>
        bareClient({ stream: () => new Socket().on('close', ignore) }).connect();
      await until(() => unprotected().then(ignore, (error: { code: string }) => error.code === '57P03'));

      const write = pool.query(insert('a'));
      await untilHeld();
      await database.server.shutDown();
      await database.server.startAgain();

      await write;
      expect(await database.marks()).toEqual(['a']);
    });

    it('is waited for behind a proxy that accepts each connection and closes it', async () => {
      const { untilHeld } = await startProtected(LONG_HOLD);
      const proxy = await database.proxy();
      const pool = await warmPool({ port: proxy.port });
      await shutDown(pool);

      const write = pool.query(insert('a'));
      await untilHeld();
      await database.server.startAgain();

      await write;
      expect(await database.marks()).toEqual(['a']);
    });

    it("is not waited for beyond a connect timeout, an enclosing timeout or the client's end", async () => {
      const { app } = await startProtected(LONG_HOLD, { providers: [Limited] });
      const [timed, plain] = [database.pool({ connectionTimeoutMillis: 200 }), await warmPool()];
      await shutDown(plain);
      const ended = bareClient();

      const [inPool, alone, enclosed, afterEnd] = await Promise.all([
        failureOf(timed.query(insert('never'))),
        failureOf(bareClient({ connectionTimeoutMillis: 200 }).connect()),
        failureOf(app.get(Limited).run(() => plain.query(insert('never')))),
        failureOf(
          Promise.all([ended.connect(), ended.query('select 1'), sleep(100).then(() => ended.end())]),
        ),
      ]);

      for (const error of [inPool, alone]) expect(classify(error).delivery).toBe('not-sent');
      expect(classify(enclosed).category).toBe('timeout');
      expect(afterEnd).toBeInstanceOf(Error);
      await until(() => timed.totalCount + plain.totalCount === 0);
      await database.server.startAgain();
      expect(await database.marks()).toEqual([]);
    });

    it('is not waited for if it never answered, rejects the login, or is reached through a stream', async () => {
      const { actions } = await startProtected(LONG_HOLD);
      const pool = await warmPool();
      expect(await failureOf(database.pool({ port: await freePort() }).query('select 1'))).toMatchObject(
        REFUSED,
      );
      expect(await failureOf(database.pool({ user: 'nobody' }).query('select 1'))).toMatchObject({
        code: '28000',
      });
      await shutDown(pool);
      const tunnelled = database.pool({ stream: () => new (class Tunnel extends Socket {})() });

      expect(await failureOf(tunnelled.query('select 1'))).toMatchObject(REFUSED);
      expect(actions).not.toContain('held');
    });

    it('is not dialled again while the client still fetches a password for the last try', async () => {
      await startProtected(LONG_HOLD);
      const [READY, ASK_FOR_PASSWORD] = ['R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I', 'R\0\0\0\x08\0\0\0\x03'];
      let accepted = 0;
      const server = createServer((socket) =>
        socket.once('data', () => (accepted++ === 0 ? socket.write(READY) : socket.end(ASK_FOR_PASSWORD))),
      );
      await once(server.listen(0, '127.0.0.1'), 'listening');
      afterTest(() => server.close());
      const { port } = server.address() as AddressInfo;
      await bareClient({ port }).connect();

      await failureOf(bareClient({ port, password: () => sleep(300).then(() => 'secret') }).connect());

      expect(accepted).toBe(2);
    });
  });

  describe('a statement that loses its connection', () => {
    it.each(Object.entries(DRIVERS))(
      'is sent again by %s if it is a read, twice at most',
      async (_, driver) => {
        const { actions } = await startProtected();
        const proxy = await database.proxy();
        const pool = await warmPool({ port: proxy.port }, driver);
        const read = { text: 'select $1::text as found', values: ['needle'] };

        proxy.cut('after', /needle/);
        expect((await pool.query(read)).rows).toEqual([{ found: 'needle' }]);
        expect(actions).toEqual(['resent']);

        proxy.cutEvery('after', /needle/);
        const before = proxy.accepted;
        expect(classify(await failureOf(pool.query(read))).category).toBe('unavailable');
        expect(proxy.accepted - before).toBe(2);
      },
    );

    it('is sent again when the server ends the connection under a read', async () => {
      const { actions } = await startProtected();
      const pool = await warmPool();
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
      const pool = await warmPool({ port: proxy.port });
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
      const pool = await warmPool({ port: proxy.port, max: 1 });
      await pool.query(setUp);
      proxy.cut('before', /needle/);

      await failureOf(pool.query("select 'needle', current_setting('app.tenant', true) from marks"));

      expect(proxy.accepted).toBe(1);
    });

    it('is not sent again on a connection that is older than the protection', async () => {
      const proxy = await database.proxy();
      const pool = await warmPool({ port: proxy.port, max: 1 });
      await pool.query("set app.tenant = '7'");
      await startProtected();
      proxy.cut('before', /needle/);

      await failureOf(pool.query("select 'needle'"));

      expect(proxy.accepted).toBe(1);
    });

    it('is not sent again after it has run for a second', async () => {
      await startProtected();
      const proxy = await database.proxy();
      const pool = await warmPool({ port: proxy.port });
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
    it.each(Object.entries(DRIVERS))(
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
      await startProtected();
      const pool = database.pool();
      const [committing, reading] = [await pool.connect(), await pool.connect()];
      await committing.query(`begin; ${insert('a')}`);
      await reading.query('begin');
      await pool.query('select 1');
      database.freeze();

      const [commit, inTransaction] = [committing.query('commit'), reading.query('select 1')];
      const waiting = [watch(commit), watch(inTransaction)];
      const began = performance.now();
      expect(classify(await failureOf(pool.query('select 1'))).category).toBe('timeout');
      expect(performance.now() - began).toBeGreaterThan(4_500);
      expect(waiting).toEqual([{ state: 'pending' }, { state: 'pending' }]);

      database.server.thaw();
      expect(await commit).toMatchObject({ command: 'COMMIT' });
      await inTransaction;
      for (const client of [committing, reading]) client.release(true);
      expect(await database.marks()).toEqual(['a']);
    });

    it("leaves a single client usable, and gives no later statement the cut read's rows", async () => {
      await startProtected({ frozenAfter: '200ms' });
      const client = bareClient();
      await client.connect();
      database.freeze();

      expect(classify(await failureOf(client.query('select 1 as n'))).category).toBe('timeout');
      database.server.thaw();

      expect((await client.query('select 2 as n')).rows).toEqual([{ n: 2 }]);
    });

    it('frees the pool of connections that stay silent for good', async () => {
      await startProtected({ frozenAfter: '200ms' });
      const proxy = await database.proxy();
      const pool = await warmPool({ port: proxy.port, max: 1 });
      const client = await pool.connect();
      proxy.silence({ newConnections: true });

      await failureOf(client.query('select 1'));
      proxy.resume();
      client.release();

      await pool.query(insert('a'));
      expect(await database.marks()).toEqual(['a']);
    });

    it('is not seen in a slow statement, a lock wait, a full pool or a blocked event loop', async () => {
      const { actions } = await startProtected({ frozenAfter: '500ms' });
      const pool = await warmPool({ max: 2 });
      const locker = bareClient();
      await locker.connect();
      await locker.query('begin; lock table marks');

      const reads = ['select pg_sleep(2)', 'select * from marks', 'select 1'].map((sql) => pool.query(sql));
      await sleep(100);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 700);
      await reads[0];
      await locker.query('rollback');

      await Promise.all(reads);
      expect(actions).toEqual([]);
    });
  });

  describeWithPgbouncer('behind PgBouncer', () => {
    it('makes each write once through a restart, and sends a lost read again', async () => {
      const { actions } = await startProtected(LONG_HOLD);
      const proxy = await database.proxy();
      const pool = await warmPool({ port: await startPgbouncer(proxy.port, { server_login_retry: 0 }) });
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
      await startProtected({ frozenAfter: '200ms' });
      const pool = await warmPool({ port: await startPgbouncer(database.port, {}) });
      database.freeze();

      const read = pool.query('select 1 as n');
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
      const pool = await warmPool({ port: proxy.port });
      proxy.cut('after', /needle/);
      await pool.query("select 'needle'");
      await shutDown(pool);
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
