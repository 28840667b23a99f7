// Notes in plain calls, on a real server: transactions, names and results.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it } from '@jest/globals';
import { ConfigurationError, ResilienceService, Retry, Timeout } from 'nestjs-breakwater';
import { postgresSchema, postgresStore } from 'nestjs-breakwater/postgres';
import pg from 'pg';
import { Bank } from '../../../../libs/test-kit/src/bank.js';
import {
  afterTest,
  failureOf,
  gate,
  outage,
  refused,
  until,
} from '../../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { loginTo } from '../../../../libs/test-kit/src/sql-clients.js';

class Calls {
  @Retry({ idempotent: true, delay: 1 }) async outer(work) {
    return work();
  }

  @Retry({ idempotent: true, delay: 1 }) async inner(work) {
    return work();
  }

  @Retry({ idempotent: true, delay: 1, idempotencyKey: (key) => key }) async keyed(_key, work) {
    return work();
  }

  @Retry({ delay: 1 }) async unmarked(work) {
    return work();
  }

  @Timeout('1m') async plain(work) {
    return work();
  }

  @Timeout(20) async hasty(work) {
    return work();
  }
}

it('names postgresStore as what is missing, and runs nothing', async () => {
  const { resilience } = await startContext({});
  const ran = [];
  const error = await failureOf(
    resilience.runOnce(
      () => ran.push('sql'),
      () => ran.push('work'),
    ),
  );
  expect([error, ran]).toEqual([expect.any(ConfigurationError), []]);
  expect(error.message).toContain('postgresStore');
});

describeWithPostgres('runOnce', () => {
  const bank = new Bank();

  async function start({ store = bank.newStore() } = {}) {
    const { app } = await startContext({ providers: [Calls], resilience: { store } });
    bank.resilience = app.get(ResilienceService);
    return app.get(Calls);
  }

  const messageOf = async (promise) => (await failureOf(promise)).message;
  const untilOneWaits = () =>
    until(async () => (await bank.rows('select from pg_locks where not granted')).length);
  const rolledBack = (work) =>
    failureOf(bank.transaction((client) => work(client).then(() => Promise.reject(outage()))));

  it.each(['before', 'after'])(
    'makes one credit when the connection breaks just %s the COMMIT',
    async (when) => {
      const calls = await start();
      let runs = 0;
      bank.proxy.cut(when, /COMMIT/);
      const result = await calls.outer(() => bank.credit(`run ${++runs}`));
      const what = when === 'after' ? 'run 1' : 'run 2';
      expect([runs, result.what, await bank.credits()]).toEqual([2, what, [what]]);
    },
  );

  it('does not make a method idempotent, nor cost it the retry of a transaction that rolled back', async () => {
    const calls = await start();
    let runs = 0;
    await calls.unmarked(() =>
      bank.transaction(async (client) => {
        await bank.creditIn(client, 'retried');
        if (++runs === 1) throw refused();
      }),
    );
    bank.loseNextCommit();
    await failureOf(calls.unmarked(() => (runs++, bank.credit('in doubt'))));
    expect([runs, await bank.credits()]).toEqual([3, ['retried', 'in doubt']]);
  });

  it('gives each call its own note, and each use outside any call', async () => {
    const calls = await start();
    for (const what of ['a', 'a']) await calls.outer(() => bank.credit(what));
    for (const what of ['b', 'b']) await bank.credit(what);
    expect(await bank.credits()).toEqual(['a', 'a', 'b', 'b']);
  });

  it("names a note by the outermost call and the method, whatever a nested call's arguments", async () => {
    const calls = await start();
    let runs = 0;
    await calls.outer(async () => {
      runs += 1;
      await calls.inner(() => bank.credit('inner'), runs);
      await calls.keyed('key', () => bank.credit('keyed'));
      // Each branch is another call site, as after a deploy.
      if (runs === 1) await bank.resilience.execute({ timeout: '1m' }, () => bank.credit('inline'));
      else await bank.resilience.execute({ timeout: '1m' }, async () => bank.credit('inline'));
      if (runs === 1) throw outage();
    });
    expect([runs, await bank.credits()]).toEqual([2, ['inner', 'keyed', 'inline']]);
  });

  it("heeds a call's own key under any caller", async () => {
    const calls = await start();
    const pay = (key) => calls.keyed(key, () => bank.credit(key, { name: key }));
    const results = [await calls.plain(() => pay('a')), await pay('a'), await calls.outer(() => pay('a'))];
    await calls.outer(async () => [await pay('a'), await pay('b')]);
    await calls.plain(() => pay('b'));
    expect([results, await bank.credits()]).toEqual([results.map(() => results[0]), ['a', 'b']]);
  });

  it('does not guess whether another key in a repeat is new work, unless it is the name', async () => {
    const calls = await start();
    const payTwo = (keys, isNamed) =>
      calls.outer(async () => {
        const key = keys.shift();
        await calls.keyed(key, () => bank.credit(key, isNamed ? { name: key } : {}));
        if (keys.length > 0) throw outage();
      });
    expect(await messageOf(payTwo(['a', 'b'], false))).toContain('under another idempotencyKey');
    await payTwo(['c', 'd'], true);
    expect(await bank.credits()).toEqual(['a', 'c', 'd']);
  });

  it('keeps the owner of a method that runs on after its callers have timed out', async () => {
    const calls = await start();
    const [late, done] = [gate(), gate()];
    const runOn = () => late.promise.then(() => bank.credit('late')).then(done.open, done.fail);
    await calls.keyed('k', () => calls.hasty(() => calls.plain(runOn)).catch(() => undefined));
    late.open();
    await done.promise;
    await calls.keyed('k', () => calls.plain(() => bank.credit('again')));
    expect(await bank.credits()).toEqual(['late']);
  });

  it("keeps a call's note for 30 days, and apart from another app's", async () => {
    const calls = await start();
    const credit = (what) => calls.keyed('k', () => bank.credit(what));
    await credit('first');
    await bank.age('29 days 23 hours');
    await bank.store.notes.clean();
    await credit('too early');
    await bank.age('2 hours');
    await credit('anew');
    const other = await start({ store: bank.newStore('other') });
    await other.keyed('k', () => bank.credit('other app'));
    expect(await bank.credits()).toEqual(['first', 'anew', 'other app']);

    await bank.age('31 days');
    await until(async () => (await bank.countNotes()) === 0);
  });

  it.each(['read committed', 'repeatable read', 'serializable'])(
    'lets a copy wait for the first, under %s',
    async (level) => {
      const calls = await start();
      for (const ending of ['commits', 'rolls back']) {
        const [written, held] = [gate(), gate()];
        const run = (what, after) =>
          calls.keyed(ending, () =>
            bank.transaction((client) => bank.creditIn(client, what).then(after), `isolation level ${level}`),
          );
        const first = run(`first ${ending}`, (row) => (written.open(), held.promise.then(() => row))).catch(
          () => 'failed',
        );
        await written.promise;
        const copy = run(`copy of one that ${ending}`);
        await untilOneWaits();
        if (ending === 'commits') held.open();
        else held.fail(new TypeError('A bug'));
        const [own, copied] = await Promise.all([first, copy]);
        expect(own).toEqual(ending === 'commits' ? copied : 'failed');
      }
      expect(await bank.credits()).toEqual(['first commits', 'copy of one that rolls back']);
    },
  );

  it('makes no unrelated SERIALIZABLE transactions fail each other', async () => {
    await start();
    const all = gate();
    let begun = 0;
    const work = () => (++begun === 8 && all.open(), all.promise);
    const locks = [];
    const run = async (client) => {
      await bank.once(client, work);
      locks.push(
        ...(await bank.rows(
          "select from pg_locks where mode = 'SIReadLock' and locktype <> 'tuple' and relation::regclass::text like '%notes%'",
        )),
      );
    };
    await Promise.all(Array.from({ length: 8 }, () => bank.transaction(run, 'isolation level serializable')));
    expect([await bank.countNotes(), locks]).toEqual([8, []]);
  });

  it('removes the note when the work throws, even if the transaction commits', async () => {
    const calls = await start();
    const error = new Error('No');
    const failing = (client) => failureOf(bank.once(client, () => Promise.reject(error)));
    expect(await calls.keyed('k', () => bank.transaction(failing))).toBe(error);
    expect(await bank.countNotes()).toBe(0);
    const breaking = (client) => bank.once(client, () => client.query('select 1 / 0'));
    expect(await failureOf(calls.keyed('k', () => bank.transaction(breaking)))).toMatchObject({
      code: '22012',
    });
    await calls.keyed('k', () => bank.credit('at last'));
    expect(await bank.credits()).toEqual(['at last']);
  });

  it.each([
    ['one after the other', (credit) => credit('a').then(() => credit('b'))],
    [
      'side by side',
      async () => {
        const both = (client) =>
          Promise.all([bank.creditIn(client, 'a'), failureOf(bank.creditIn(client, 'b'))]);
        throw (await bank.transaction(both))[1];
      },
    ],
    [
      'in two calls of one method',
      (credit, calls) => calls.inner(() => credit('a')).then(() => calls.inner(() => credit('b'))),
    ],
    [
      'while the first transaction waits for the second',
      async (credit) => {
        throw await bank.transaction((client) =>
          bank.creditIn(client, 'a').then(() => failureOf(credit('b'))),
        );
      },
    ],
    [
      'in one transaction',
      async () => {
        throw await bank.transaction((client) =>
          bank.creditIn(client, 'a').then(() => failureOf(bank.creditIn(client, 'b'))),
        );
      },
    ],
  ])('throws at a second use %s, also in a repeat', async (_title, useTwice) => {
    const calls = await start();
    for (let run = 0; run < 2; run++)
      expect(await messageOf(calls.keyed('k', () => useTwice((what) => bank.credit(what), calls)))).toMatch(
        /used twice.*name/,
      );
    expect(await bank.credits()).toEqual(['a']);
  });

  it('tells uses apart by any name', async () => {
    const calls = await start();
    const names = ["it's $1 ?", '\0', '\ud800', '\ud801', 'x'.repeat(10_000), undefined];
    const useAll = async () => {
      for (const [index, name] of names.entries()) await bank.credit(String(index), { name });
    };
    for (let run = 0; run < 2; run++) await calls.keyed('k', useAll);
    expect(await bank.credits()).toEqual(names.map((_, index) => String(index)));
  });

  it('allows a second use after a rollback, also to a savepoint, and also in a repeat', async () => {
    const calls = await start();
    const afterRollback = () =>
      rolledBack((client) => bank.creditIn(client, 'undone')).then(() => bank.credit('kept'));
    expect(await calls.keyed('k', afterRollback)).toEqual(await calls.keyed('k', afterRollback));
    await calls.outer(() =>
      bank.transaction(async (client) => {
        await client.query('set constraints all immediate; savepoint first');
        await bank.creditIn(client, 'undone');
        await client.query('rollback to first');
        await bank.creditIn(client, 'after a savepoint');
      }),
    );
    expect(await bank.credits()).toEqual(['kept', 'after a savepoint']);
  });

  it('lets no transaction commit before its work has ended', async () => {
    await start();
    const [begun, held] = [gate(), gate()];
    let forgotten;
    const error = await failureOf(
      bank.transaction(async (client) => {
        const work = () =>
          client
            .query("insert into credits (what) values ('half')")
            .then(begun.open)
            .then(() => held.promise);
        forgotten = failureOf(bank.once(client, work));
        await begun.promise;
      }),
    );
    held.open();
    expect(error.constraint).toBe('run_once_must_end_before_commit');
    expect((await forgotten).message).toContain('await runOnce');
    expect([await bank.credits(), await bank.countNotes()]).toEqual([[], 0]);
  });

  it('does not start work that was not awaited, once its transaction has ended', async () => {
    const calls = await start();
    await bank.credit('first');
    const forgotten = [];
    const forget = (begin) =>
      failureOf(bank.transaction(async (client) => void forgotten.push(messageOf(begin(client)))));
    await forget((client) => bank.creditIn(client, 'outside a call'));
    await calls.plain(() => forget((client) => bank.creditIn(client, 'in a call')));
    await calls.plain(() => forget((client) => calls.plain(() => bank.creditIn(client, 'in a nested call'))));
    expect(await Promise.all(forgotten)).toEqual(Array(3).fill(expect.stringContaining('runOnce')));
    expect(await bank.credits()).toEqual(['first']);
  });

  it('throws outside a transaction, and leaves no note', async () => {
    await start();
    expect(await messageOf(bank.creditIn(bank.pool, 'a'))).toContain('outside a transaction');
    expect([await bank.credits(), await bank.countNotes()]).toEqual([[], 0]);
  });

  it('names the cause for another database, a missing right and wrong arguments', async () => {
    await start();
    const ran = [];
    const work = () => ran.push(1);
    await bank.rows('create database other');
    await bank.rows('create role guest login');
    const connect = (login) => {
      const pool = new pg.Pool({ ...loginTo('postgres', bank.server.port), ...login });
      afterTest(() => pool.end());
      return pool;
    };
    const other = connect({ database: 'other' });
    expect(await messageOf(bank.once(other, work))).toContain('another database');
    await other.query(postgresSchema);
    expect(await messageOf(bank.once(other, work))).toContain('another database');
    expect(await messageOf(bank.once(connect({ user: 'guest' }), work))).toContain('grant it USAGE');
    expect(await messageOf(bank.resilience.runOnce(() => 1, work))).toContain('$queryRawUnsafe');
    expect(await messageOf(bank.resilience.runOnce(bank.pool, work))).toContain('runOnce: transaction');
    expect(await messageOf(bank.once(bank.pool, Promise.resolve()))).toContain('runOnce: work');
    expect(await messageOf(bank.once(bank.pool, work, { nmae: 'a' }))).toContain('nmae');
    expect(await messageOf(bank.once(bank.pool, work, { name: {} }))).toContain('use a string');
    expect(ran).toEqual([]);
  });

  it('fails as an outage, with nothing done, while the store has never been reached', async () => {
    await start({
      store: postgresStore({
        connection: `postgres://test@127.0.0.1:${bank.proxy.port}/postgres`,
        prefix: 'p',
      }),
    });
    bank.proxy.cutEvery('before', /database_id/);
    expect(await failureOf(bank.credit('a'))).toMatchObject({ code: 'SERVICE_UNAVAILABLE', retryable: true });
    bank.proxy.forgetCuts();
    await bank.credit('b');
    expect(await bank.credits()).toEqual(['b']);
  });

  it('gives the first run and a repeat the same JSON', async () => {
    const calls = await start();
    const text = { z: "\0 \ud800 it's $1 ? \\", a: [1.5, null] };
    const cases = [
      [undefined],
      [null],
      [''],
      [0],
      [false],
      [text],
      [new Date(0), '1970-01-01T00:00:00.000Z'],
    ];
    for (const [index, [value, expected = value]] of cases.entries()) {
      const run = (work) =>
        calls.keyed(`k${index}`, () => bank.transaction((client) => bank.once(client, work)));
      const results = [await run(() => value), await run(() => 'second run')];
      expect(results).toEqual([expected, expected]);
      expect(JSON.stringify(results)).toBe(JSON.stringify([expected, expected]));
    }
  });

  it('lets nothing commit whose result JSON cannot hold', async () => {
    await start();
    const circle = {};
    circle.self = circle;
    for (const value of [1n, circle, { ids: new Set([1]) }, new Map(), 'é'.repeat(140_000)]) {
      let message;
      const swallowing = async (client) => {
        const work = () => client.query("insert into credits (what) values ('a')").then(() => value);
        message = await messageOf(bank.once(client, work));
      };
      await failureOf(bank.transaction(swallowing));
      expect(message).toContain('cannot keep the result');
    }
    expect(await bank.credits()).toEqual([]);
  });

  it.each(['import', 'require'])('is loaded by %s only at its first use', async (format) => {
    const script = 'packages/postgres/src/run-once/fixtures/loaded.mjs';
    const { stdout } = await promisify(execFile)(process.execPath, [
      '--no-warnings',
      script,
      format,
      bank.url,
    ]);
    expect(JSON.parse(stdout)).toEqual({ before: false, result: 'done', after: true });
  });
});
