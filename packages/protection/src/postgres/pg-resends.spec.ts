import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { expect, it } from '@jest/globals';
import { classify, TimeoutException } from 'nestjs-breakwater';
import pg from 'pg';
import { afterTest, failureOf, until } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithPostgres } from '../../../../libs/test-kit/src/postgres.js';
import {
  insert,
  PG_VERSIONS,
  startProtected,
  TestPostgres,
} from '../../../../libs/test-kit/src/protected-postgres.js';

describeWithPostgres('with protectClients, a statement of pg that loses its connection', () => {
  const database = new TestPostgres();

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

  it.each(PG_VERSIONS)(
    'is sent again by %s as it was, though the app has reused its objects',
    async (_, driver) => {
      await startProtected();
      const proxy = await database.proxy();
      const pool = await database.warmPool({ port: proxy.port }, driver);
      const [ids, bytes, at] = [[1], Buffer.from('a'), new Date(0)];
      const text =
        "select $1::text as who, $2::int[] as ids, $3::bytea as bytes, $4::timestamptz as at, 'needle'";
      const [shared, values] = [{ text, values: ['alice', ids, bytes, at] }, ['alice']];

      proxy.cut('after', /needle/);
      const first = pool.query(shared);
      await once(pool, 'remove');
      [shared.text, shared.values[0], ids[0], bytes[0]] = ['select 1', 'bob', 2, 0];
      at.setTime(5);
      expect((await first).rows).toMatchObject([
        { who: 'alice', ids: [1], bytes: Buffer.from('a'), at: new Date(0) },
      ]);

      proxy.cut('after', /needle/);
      const second = pool.query("select $1::text as who, 'needle'", values);
      await once(pool, 'remove');
      values[0] = 'bob';
      expect((await second).rows).toMatchObject([{ who: 'alice' }]);
    },
  );

  class UserId {
    toPostgres() {
      return 'alice';
    }
  }

  it.each([
    ['an instance of a class', new UserId()],
    ['a method', { toJSON: () => 'alice' }],
    ['a getter', [Object.defineProperty({}, 'id', { get: () => 'alice', enumerable: true })]],
  ])('is not sent again if a value has %s, which may give something else by then', async (_, value) => {
    const { actions } = await startProtected();
    const proxy = await database.proxy();
    const pool = await database.warmPool({ port: proxy.port });
    proxy.cut('after', /needle/);

    await failureOf(pool.query("select $1::text, 'needle'", [value]));

    expect(actions).toEqual([]);
  });

  it("gives its error a stack that leads to the app's code, as pg does", async () => {
    await startProtected();
    const proxy = await database.proxy();
    const pool = await database.warmPool({ port: proxy.port });
    async function findOrders(sql) {
      await pool.query(sql);
    }
    proxy.cutEvery('after', /needle/);

    for (const sql of ['select * from nowhere', "select 'needle'"])
      expect((await failureOf(findOrders(sql))).stack).toContain('findOrders');
  });

  it('is sent again through an older wrapper of the app, which counts on a promise', async () => {
    const prototype = Object.getPrototypeOf(pg.Pool.prototype);
    const { query } = prototype;
    let ended = 0;
    prototype.query = function (...args) {
      return query.apply(this, args).finally(() => ended++);
    };
    afterTest(() => void (prototype.query = query));
    const { actions } = await startProtected();
    const proxy = await database.proxy();
    const pool = await database.warmPool({ port: proxy.port });
    proxy.cut('after', /needle/);

    const { rowCount } = await pool.query("select 'needle'");

    expect([rowCount, actions, ended]).toEqual([1, ['resent'], 2]);
  });

  it('is sent again with the options that it inherits', async () => {
    const { actions } = await startProtected();
    const proxy = await database.proxy();
    const pool = await database.warmPool({ port: proxy.port });
    const defaults = { rowMode: 'array', types: { getTypeParser: () => (text) => text.toUpperCase() } };
    proxy.cut('after', /needle/);

    const { rows } = await pool.query(Object.assign(Object.create(defaults), { text: "select 'needle'" }));

    expect([rows, actions]).toEqual([[['NEEDLE']], ['resent']]);
  });

  it.each(['the limit', 'a shutdown'])(
    'gets its first error at %s, if the pool stays full',
    async (ending) => {
      const { app } = await startProtected({ databaseHold: ending === 'the limit' ? '100ms' : '1h' });
      const proxy = await database.proxy();
      const pool = await database.warmPool({ port: proxy.port, max: 1 });
      proxy.cut('after', /needle/);

      const failure = failureOf(pool.query("select 'needle'"));
      const client = await pool.connect();
      await until(() => pool.waitingCount === 1);
      if (ending === 'a shutdown') await app.close();

      expect(await failure).toMatchObject({ message: 'Connection terminated unexpectedly' });
      client.release();
      await until(() => pool.idleCount === 1 && pool.waitingCount === 0);
    },
  );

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

    expect(await failureOf(inRequest(() => pool.query("select 'needle'")))).toBeInstanceOf(TimeoutException);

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
