// No caller is given a result that it could not have read itself.
import { AsyncLocalStorage } from 'node:async_hooks';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { runInNewContext } from 'node:vm';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Inject, Injectable, Post, Scope } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import swc from '@swc/core';
import esbuild from 'esbuild';
import fc from 'fast-check';
import ts from 'typescript';
import { describeWithDatabase } from '../../../../../libs/test-kit/src/databases.js';
import {
  afterTest,
  failureOf,
  gate,
  sleep,
  startServer,
  until,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../../../libs/test-kit/src/nest-app.js';
import { SQL_CLIENTS } from '../../../../../libs/test-kit/src/sql-clients.js';
import { Coalesce, currentCall, detached, Fallback, Retry, Timeout } from '../../../../module/src/index.js';
import { RequestScope } from '../../context/request-scope.js';
import { runInScope } from '../../context/scope.js';

const key = (name) => name;
const inRequest = (work) => runInScope(new RequestScope(), work);

class Shared {
  @Coalesce({ key }) async coalesced(_name, work) {
    return work();
  }
  @Coalesce({ key }) @Retry({ idempotent: true, maxAttempts: 1 }) async reading(_name, work) {
    return work();
  }
  @Coalesce({ key }) @Timeout({ total: 100 }) async hurried(_name, work) {
    return work();
  }
  @Fallback({ stale: { key, freshFor: '1h' } }) async fresh(_name, work) {
    return work();
  }
  @Fallback({ stale: { key } }) @Coalesce({ key }) async stale(_name, work) {
    return work();
  }
  @Fallback({ value: 'Saved' }) @Coalesce({ key }) async saving(_name, work) {
    return work();
  }
}

async function start() {
  const { app, resilience } = await startContext({ providers: [Shared] });
  return Object.assign(app.get(Shared), { resilience });
}

it('a bare @Coalesce stops the boot', async () => {
  class Bare {
    @Coalesce() async profile() {}
  }
  await expect(startContext({ providers: [Bare] })).rejects.toThrow(
    /@Coalesce on Bare.profile: key is missing.*tenant/,
  );
});

it.each(ADAPTERS)('two instances of a request-scoped class share no run on %s', async (adapter) => {
  let arrived = 0;
  @Controller({ scope: Scope.REQUEST })
  class Profiles {
    constructor(@Inject(REQUEST) readonly request) {}
    @Get() @Coalesce({ key: () => 'me' }) async me() {
      arrived += 1;
      await until(() => arrived === 2);
      return this.request.headers.user;
    }
  }
  const { get } = await startApp(adapter, { controllers: [Profiles] });
  const answers = await Promise.all(['a', 'b'].map((user) => get('/', { headers: { user } })));
  expect(answers.map((answer) => answer.text)).toEqual(['a', 'b']);
});

describe('runs that wait for each other end', () => {
  it.each([(work) => work(), detached])('when a calls b, which calls a (%#)', async (through) => {
    const shared = await start();
    const call = (name, work) => through(() => shared.coalesced(name, work));
    expect(await call('a', () => call('b', () => call('a', () => 'end')))).toBe('end');
  });

  it('when a calls b, b calls c and c calls a, all at once', async () => {
    const shared = await start();
    const calling = ([name, next]) =>
      inRequest(() => shared.coalesced(name, () => sleep(5).then(() => shared.coalesced(next, () => 'end'))));
    expect(await Promise.all(['ab', 'bc', 'ca'].map(calling))).toEqual(['end', 'end', 'end']);
  });
});

it('a refresh whose only caller times out stores the new token, and is not sent twice', async () => {
  const [shared, server, tokens] = [
    await start(),
    await startServer(() => ({ body: 'new', delayMs: 400 })),
    [],
  ];
  const refresh = async () =>
    tokens.push(await (await fetch(server.url, { method: 'POST', signal: currentCall().signal })).json());
  await failureOf(inRequest(() => shared.hurried('token', refresh)));
  await failureOf(inRequest(() => shared.hurried('token', refresh)));
  await until(() => tokens.length > 0);
  expect([tokens, server.calls]).toEqual([['new'], 1]);
});

describe('a result', () => {
  const STREAMS = {
    Readable: () => Readable.from(['body']),
    ReadableStream: () => new Blob(['body']).stream(),
    generator: () =>
      (async function* () {
        yield 'body';
      })(),
    Response: () => new Response('body'),
  };
  const bodyOf = ({ file }) => (file instanceof Response ? file.text() : text(file));

  it.each(Object.entries(STREAMS))(
    'with a %s is whole for each caller, and is never kept as stale',
    async (_, open) => {
      const shared = await start();
      const read = (method) => shared[method]('file', async () => ({ file: open() })).then(bodyOf);
      expect(await Promise.all([read('reading'), read('reading'), read('reading')])).toEqual([
        'body',
        'body',
        'body',
      ]);
      expect([await read('fresh'), await read('fresh')]).toEqual(['body', 'body']);
    },
  );

  it('with a stream, of a method that wrote, is an error for the second caller', async () => {
    const [shared, server] = [await start(), await startServer()];
    const order = async () => ({ file: (await fetch(server.url, { method: 'POST' })).body });
    const [first, second] = [1, 2].map(() => inRequest(() => shared.coalesced('order', order)));
    await expect(second).rejects.toThrow('cannot be copied for a second caller');
    expect([await bodyOf(await first), server.calls]).toEqual(['{"ok":true}', 1]);
  });

  const SOURCE =
    'globalThis.Money = class { #cents = 5; unit = "EUR"; format() { return this.#cents + this.unit; } }';
  it.each([
    ['nothing', SOURCE],
    ['tsc', ts.transpile(SOURCE, { target: ts.ScriptTarget.ES2021 })],
    ['SWC', swc.transformSync(SOURCE, { jsc: { target: 'es2021' } }).code],
    [
      'SWC, minified',
      swc.transformSync(SOURCE, {
        minify: true,
        jsc: { target: 'es2021', minify: { mangle: { toplevel: true } } },
      }).code,
    ],
    ['esbuild', esbuild.transformSync(SOURCE, { target: 'es2021', minify: true }).code],
  ])('with private fields, compiled by %s, is whole', async (_, code) => {
    const [shared, { Money }] = [await start(), runInNewContext(`${code}; globalThis`)];
    const work = async () => ({ price: new Money(), link: new URL('https://example.com/') });
    const results = await Promise.all(
      ['coalesced', 'coalesced', 'fresh'].map((method) => shared[method]('a', work)),
    );
    results.push(await shared.fresh('a'));
    expect(results.map(({ price, link }) => price.format() + link.host)).toEqual(
      Array(4).fill('5EURexample.com'),
    );
  });

  it('that is an entity is still copied, with its class', async () => {
    class User {
      constructor(fields) {
        Object.assign(this, fields);
      }
    }
    const shared = await start();
    const [first, second] = await Promise.all(
      [1, 2].map(() => shared.coalesced('a', async () => new User({ id: 1 }))),
    );
    expect([first === second, second]).toStrictEqual([false, new User({ id: 1 })]);
  });
});

describeWithDatabase('postgres', (database) => {
  const balance = async (query, id = 1) =>
    (await query(`select balance from accounts where id = ${id}`)).rows[0].balance;
  const set = (value, id = 1) => `update accounts set balance = ${value} where id = ${id}`;
  async function open(size = 4) {
    const db = SQL_CLIENTS.postgres.pg(database.port, size);
    afterTest(() => db.close());
    return db;
  }

  describe.each([
    ['that the request began', (work) => work()],
    ['that is handed to detached work', detached],
    ['that is handed to another request', inRequest],
  ])('in a transaction %s', (_, through) => {
    it.each(['coalesced', 'fresh', 'stale'])('a %s read is given to nobody else', async (method) => {
      const [shared, db, hasRead, mayEnd] = [await start(), await open(), gate(), gate()];
      const slowRead = (query) => balance(query).finally(() => (hasRead.open(), mayEnd.promise));
      const inside = failureOf(
        inRequest(() =>
          db.transaction(async (query) => {
            await query(set(999));
            throw await through(() => shared[method]('balance', () => slowRead(query)));
          }),
        ),
      );
      await hasRead.promise;
      const beside = inRequest(() => shared[method]('balance', () => balance(db.query)));
      await sleep(20);
      mayEnd.open();
      const results = [await inside, await beside];
      const later = await shared[method]('balance', () => Promise.reject(new Error('down'))).catch(() => 100);
      expect([...results, later]).toEqual([999, 100, 100]);
    });

    it('a fallback does not hide a statement that broke it', async () => {
      const [shared, db] = [await start(), await open()];
      const saving = inRequest(() =>
        db.transaction(async (query) => {
          await query('set local statement_timeout = 20');
          return through(() => shared.saving('a', () => query('select pg_sleep(5)')));
        }),
      );
      await expect(saving).rejects.toThrow('statement timeout');
    });
  });

  it('a transaction is not served by freshFor, but its detached work is', async () => {
    const [shared, db] = [await start(), await open()];
    await shared.fresh('balance', () => balance(db.query));
    const results = await inRequest(() =>
      db.transaction(async (query) => {
        await query(set(999));
        return [
          await shared.fresh('balance', () => balance(query)),
          await detached(() => shared.fresh('balance')),
        ];
      }),
    );
    expect(results).toEqual([999, 100]);
  });

  it.each([
    ['a statement', (db) => db.query(set(200))],
    ['a transaction', (db) => db.transaction((query) => query(set(200)))],
    ['detached work', (db) => detached(() => db.query(set(200)))],
  ])('a request that has written by %s joins no older read, and others still do', async (_, write) => {
    const [db, hasRead, mayEnd] = [await open(), gate(), gate()];
    @Injectable()
    @Controller()
    class Accounts {
      constructor(@Inject(Shared) readonly shared) {}
      @Get() read() {
        return this.shared.coalesced('a', () =>
          balance(db.query).finally(() => (hasRead.open(), mayEnd.promise)),
        );
      }
      @Post() async write() {
        await write(db);
        return this.shared.coalesced('a', () => balance(db.query));
      }
    }
    const { get, post } = await startApp('express', { controllers: [Accounts], providers: [Shared] });
    const older = get('/');
    await hasRead.promise;
    const [own, other] = [await post('/'), get('/')];
    await sleep(200);
    mayEnd.open();
    expect([own, await older, await other].map((answer) => answer.text)).toEqual(['200', '100', '100']);
  });

  it('gives each of many random callers only what it could have read, and leaves none hanging', async () => {
    const [shared, db, tenants] = [await start(), await open(24), new AsyncLocalStorage()];
    const caller = fc.record({
      tenant: fc.constantFrom(1, 2),
      place: fc.constantFrom('pool', 'pool', 'transaction', 'detached'),
      calls: fc.array(
        fc.tuple(fc.constantFrom('coalesced', 'reading', 'fresh', 'stale'), fc.constantFrom('a', 'b')),
        { minLength: 1, maxLength: 3 },
      ),
      startAt: fc.nat(6),
      abortAt: fc.option(fc.nat(6), { freq: 2 }),
      fails: fc.boolean(),
    });
    let [rounds, joined, answered] = [0, 0, 0];
    shared.resilience.events$.subscribe(({ type }) => (joined += Number(type === 'coalesced')));

    // A transaction's own setting stands for its uncommitted rows, with no lock to wait for.
    const whoAmI = async (query) =>
      (
        await query(
          `select ${tenants.getStore()} as tenant, nullif(current_setting('test.owner', true), '') as owner, pg_sleep(0.002)`,
        )
      ).rows[0];
    async function run({ tenant, place, calls, startAt, abortAt, fails }, index) {
      await sleep(startAt);
      const read = (query) => {
        const innermost = () =>
          whoAmI(query).then((row) => (fails && index % 3 === 0 ? Promise.reject(new Error('down')) : row));
        const nested = calls.reduce(
          (work, [method, name]) =>
            () =>
              shared[method](`${rounds}:${tenant}:${name}`, work),
          innermost,
        );
        const signal = abortAt === null ? undefined : AbortSignal.timeout(abortAt);
        return shared.resilience.execute({ name: 'caller' }, nested, { signal }).catch(() => undefined);
      };
      const inTransaction = async (query) => {
        await query(`set local test.owner = ${index}`);
        return place === 'detached' ? detached(() => read(query)) : read(query);
      };
      const row = await inRequest(() =>
        tenants.run(tenant, () => (place === 'pool' ? read(db.query) : db.transaction(inTransaction))),
      );
      if (!row) return;
      answered += 1;
      expect(row.tenant).toBe(tenant);
      expect(place === 'pool' ? [null] : [null, String(index)]).toContain(row.owner);
    }
    const round = async (callers) => {
      rounds++;
      await Promise.all(callers.map(run));
    };
    await fc.assert(fc.asyncProperty(fc.array(caller, { minLength: 8, maxLength: 20 }), round), {
      seed: 7,
      numRuns: 150,
      timeout: 10_000,
      endOnFailure: true,
    });
    expect([joined > 100, answered > 500]).toEqual([true, true]);
  });
});
