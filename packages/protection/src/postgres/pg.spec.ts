import { errorMonitor } from 'node:events';
import { createRequire } from 'node:module';
import { describe, expect, it } from '@jest/globals';
import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { TimeoutException } from 'nestjs-breakwater';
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

    it('lets a read wait in a transaction that only the server has told of', async () => {
      const { inRequest } = await startProtected({ frozenAfter: '200ms' });
      const [inTransaction, alone] = [database.client(), database.client()];
      await Promise.all([inTransaction.connect(), alone.connect()]);
      // The COMMIT never runs, since the statement before it fails.
      await failureOf(inTransaction.query('begin; select 1 / 0; commit'));
      database.freeze();

      const waiting = watch(inRequest(() => inTransaction.query('select 1')));
      for (let cuts = 0; cuts < 2; cuts++)
        expect(await failureOf(inRequest(() => alone.query('select 1')))).toBeInstanceOf(TimeoutException);

      expect(waiting).toEqual({ state: 'pending' });
      database.server.thaw();
      await until(() => waiting.state !== 'pending');
      expect(waiting.error).toMatchObject({ code: '25P02' });
    });

    it('cuts no read of an app without the option', async () => {
      const { inRequest } = await startProtected({ frozenAfter: '200ms' });
      const plain = await startProtected(false);
      const [theirs, ours] = [database.client(), database.client()];
      await Promise.all([theirs.connect(), ours.connect()]);
      database.freeze();

      const waiting = watch(plain.inRequest(() => theirs.query('select 1')));
      for (let cuts = 0; cuts < 2; cuts++)
        expect(await failureOf(inRequest(() => ours.query('select 1')))).toBeInstanceOf(TimeoutException);

      expect(waiting).toEqual({ state: 'pending' });
      database.server.thaw();
      await until(() => waiting.state === 'resolved');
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

    it.each([
      [
        'a lock',
        2,
        'select pg_advisory_lock(7)',
        'select count(*)::text as kept from pg_locks where objid = 7',
        '1',
      ],
      ['a LISTEN', 2, 'listen news', 'select pg_listening_channels() as kept', 'news'],
      [
        'a setting of its only slot',
        1,
        "set app.tenant = 'a'",
        "select current_setting('app.tenant', true) as kept",
        'a',
      ],
    ])(
      "lets a read of a pool's own query wait, where a cut would lose %s",
      async (_, max, setUp, check, kept) => {
        const { inRequest } = await startProtected({ frozenAfter: '200ms' });
        const [pool, other] = [database.pool({ max }), database.client()];
        await Promise.all([pool.query(setUp), other.connect()]);
        database.freeze();

        const waiting = watch(inRequest(() => pool.query('select 1')));
        for (let cuts = 0; cuts < 2; cuts++) await failureOf(inRequest(() => other.query('select 1')));
        database.server.thaw();
        await until(() => waiting.state !== 'pending');

        expect([waiting.state, (await pool.query(check)).rows]).toEqual(['resolved', [{ kept }]]);
      },
    );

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

  it('throws what the client throws, and does not give that to the callback too', async () => {
    await startProtected();
    const client = database.client();
    await client.connect();
    const answers = [];
    const config = {
      text: 'select 1',
      get rowMode() {
        throw new Error('No row mode');
      },
    };

    expect(() => client.query(config, (error) => answers.push(error))).toThrow('No row mode');
    await client.query('select 1');
    expect(answers).toEqual([]);
  });

  it('adds no further listener to a connection for each app that uses it', async () => {
    const pool = await database.warmPool({ max: 1 });
    const counts = new Set<string>();
    for (let apps = 0; apps < 3; apps++) {
      const { app } = await startProtected();
      const client = await pool.connect();
      await client.query('select 1');
      const own = ['connect', errorMonitor].map((event) => client.listenerCount(event));
      counts.add(String([client.connection.listenerCount('readyForQuery'), ...own]));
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
