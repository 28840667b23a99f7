import { describe, expect, it } from '@jest/globals';
import { Global, Inject, Injectable, Module } from '@nestjs/common';

import { DataSource } from 'typeorm';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import {
  afterTest,
  failureOf,
  gate,
  refused,
  sleep,
  startServer,
  until,
  watch,
} from '../../../../libs/test-kit/src/fixtures.js';
import { startMailbox } from '../../../../libs/test-kit/src/mail.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { REPEATERS } from '../../../../libs/test-kit/src/repeaters.js';
import { requireBesideNest } from '../../../../libs/test-kit/src/require-beside-nest.js';
import { SQL_CLIENTS, typeOrmSource } from '../../../../libs/test-kit/src/sql-clients.js';
import { RequestScope } from '../../../core/src/context/request-scope.js';
import { runInScope } from '../../../core/src/context/scope.js';
import { createFetch } from '../../../http/src/index.js';
import {
  CircuitBreaker,
  currentCall,
  detached,
  failureContext,
  Fallback,
  Retry,
  Timeout,
} from '../../../module/src/index.js';

const { ClsPluginTransactional, Transactional, TransactionHost } =
  requireBesideNest('@nestjs-cls/transactional');
const { TransactionalAdapterTypeOrm } = requireBesideNest('@nestjs-cls/transactional-adapter-typeorm');
const { ClsModule } = requireBesideNest('nestjs-cls');

class Guards {
  @Retry({ delay: 5, budget: false }) async retry(work) {
    return work();
  }
  @Retry({ delay: 5, idempotent: true }) async retryIdempotent(work) {
    return work();
  }
  @CircuitBreaker() async breaker(work) {
    return work();
  }
  @Timeout(150) async timeout(work) {
    return work();
  }
  @Fallback({ value: 'substitute' }) async fallback(work) {
    return work();
  }
}

const mark = (name) => `insert into marks values ('${name}')`;
const add = (id, amount) => `update accounts set balance = balance + ${amount} where id = ${id}`;
const reset = () => Promise.reject(refused());

for (const server of ['postgres', 'mariadb']) {
  describeWithDatabase(server, (database) => {
    /** Another session that holds account 2, and whose transaction is the heavier one in a deadlock. */
    async function startRival() {
      const session = await database.session();
      afterTest(() => session.end());
      if (server === 'postgres') await session.rows("set deadlock_timeout = '1min'");
      for (const sql of ['begin', ...Array(10).fill(mark('rival')), add(2, 0)]) await session.rows(sql);
      const release = () => session.rows('rollback');
      // It must be waiting first, so that the other side is the one that finds the deadlock.
      const deadlock = () => watch(session.rows(add(1, 0)).then(release)) && sleep(100);
      return { release, deadlock };
    }

    describe.each(Object.entries(SQL_CLIENTS[server]))('through %s', (name, connectTo) => {
      async function start(poolSize = 2) {
        const { app, logs } = await startContext({ providers: [Guards] });
        const db = await connectTo(database.proxy.port, poolSize);
        afterTest(() => db.close());
        return { db, logs, guards: app.get(Guards) };
      }

      it.each(Object.entries(REPEATERS))(
        '%s repeats reads and undone writes, and nothing that was committed',
        async (_, startRepeater) => {
          const [repeat, { db }, down] = [
            await startRepeater(),
            await start(),
            (await startServer()).always(503),
          ];
          const get = () => createFetch()(down.url);
          const runs = {
            read: await repeat(() => db.query('select count(*) from marks').then(get)),
            readInTransaction: await repeat(() => db.transaction((query) => query('select 1')).then(get)),
            rolledBack: await repeat(() => db.transaction((query) => query(mark('undone')).then(get))),
            write: await repeat(() => db.query(mark('alone')).then(get)),
            committed: await repeat(() => db.transaction((query) => query(mark('committed'))).then(get)),
            sideBySide: await repeat(() => Promise.all([db.query(mark('beside')), get()])),
          };
          expect(runs).toEqual({
            read: 3,
            readInTransaction: 3,
            rolledBack: 3,
            write: 1,
            committed: 1,
            sideBySide: 1,
          });
          await until(async () => (await database.marks()).length >= 3);
          expect(await database.marks()).toEqual(['alone', 'beside', 'committed']);
        },
      );

      it('does not repeat a COMMIT whose answer was lost, and says that it is in doubt', async () => {
        const { db, guards } = await start();
        database.proxy.cut('after', /commit/i);
        const error = await failureOf(guards.retry(() => db.transaction((query) => query(mark('once')))));
        expect([await database.marks(), failureContext(error).delivery]).toEqual([['once'], 'unknown']);
      });

      it('repeats a transaction whose connection was lost before COMMIT', async () => {
        const { db, guards } = await start();
        database.proxy.cut('after', /second/);
        await guards.retry(() =>
          db.transaction((query) => query(mark('first')).then(() => query(mark('second')))),
        );
        expect(await database.marks()).toEqual(['first', 'second']);
      });

      it('repeats a transaction of guarded methods after a deadlock', async () => {
        const [{ db, guards }, rival] = [await start(), await startRival()];
        const attempts = await guards.retry(() =>
          db.transaction(async (query) => {
            const { attempt } = currentCall();
            await guards.breaker(() => query(add(1, -10)));
            if (attempt === 1) await detached(rival.deadlock);
            await guards.breaker(() => query(add(2, 10)));
            return attempt;
          }),
        );
        expect([attempts, await database.balances()]).toEqual([2, [90, 110]]);
      });

      it('does not repeat it once a guarded method has read a user and sent a mail', async () => {
        const [{ db, guards, logs }, mailbox] = [await start(), await startMailbox()];
        const notify = (query) => guards.breaker(() => query('select 1').then(() => mailbox.send()));
        await failureOf(guards.retry(() => db.transaction((query) => notify(query).then(reset))));
        expect(mailbox.delivered).toHaveLength(1);
        expect(logs.warnings).toEqual([expect.stringContaining('it had begun a write: a mail')]);
      });

      it.each(['retry', 'retryIdempotent', 'fallback'])(
        "gives a deadlock under %s in its caller's transaction to the caller",
        async (guard) => {
          const [{ db, guards }, rival] = [await start(), await startRival()];
          const error = await failureOf(
            db.transaction(async (query) => {
              await query(add(1, -10));
              await rival.deadlock();
              await guards[guard](() => query(add(2, 10)));
            }),
          );
          expect(String(error.cause ?? error)).toMatch(/deadlock/i);
          expect(await database.balances()).toEqual([100, 100]);
        },
      );

      it("neither repeats nor answers a failure that follows a write in its caller's transaction", async () => {
        const { db, guards } = await start();
        for (const guard of ['retryIdempotent', 'fallback'])
          await failureOf(db.transaction((query) => guards[guard](() => query(mark(guard)).then(reset))));
        expect(await database.marks()).toEqual([]);
      });

      it("still repeats and answers a failure that left its caller's transaction alone", async () => {
        const { db, guards } = await start();
        const results = await db.transaction(async (query) => {
          await query(mark('kept'));
          const flaky = () =>
            query('select 1').then(() => (currentCall().attempt === 1 ? reset() : 'answer'));
          return [await guards.retry(flaky), await guards.fallback(flaky)];
        });
        expect([results, await database.marks()]).toEqual([['answer', 'substitute'], ['kept']]);
      });

      it('lets a method that timed out beside a transaction finish on the pool', async () => {
        const [{ db, guards }, began, timedOut] = [await start(1), gate(), gate()];
        const other = runInScope(new RequestScope(), () =>
          db.transaction(() => (began.open(), timedOut.promise)),
        );
        await began.promise;
        let late;
        await failureOf(guards.timeout(() => (late = other.then(() => db.query(mark('late'))))));
        timedOut.open();
        await late;
        expect(await database.marks()).toEqual(['late']);
      });

      it('keeps 60 callers of a pool of 2 apart', async () => {
        const [{ db, guards }, stock] = [await start(), (await startServer()).always(503)];
        const ways = [
          () => db.query('select count(*) from marks'),
          (id) => db.query(mark(id)),
          (id) => db.transaction((query) => query(mark(id))),
          (id) => db.transaction((query) => query(mark(id)).then(reset)),
        ];
        const runs = Array(60).fill(0);
        const call = (id) =>
          guards.retry(() => ways[id % 4](id, runs[id]++).then(() => createFetch()(stock.url)));
        await Promise.allSettled(runs.map((_, id) => call(id)));
        expect(runs).toEqual(runs.map((_, id) => [3, 1, 1, 3][id % 4]));
        expect(await database.marks()).toHaveLength(30);
      });

      if (server !== 'postgres') return;

      it(`passes on a statement timeout in its caller's transaction, which a fallback would hide from ${name}`, async () => {
        const { db, guards } = await start();
        const saving = db.transaction(async (query) => {
          await query(mark('saved'));
          await query('set local statement_timeout = 20');
          await guards.fallback(() => query('select pg_sleep(5)'));
        });
        const error = await failureOf(saving);
        expect(String(error.cause ?? error)).toMatch('statement timeout');
      });
    });

    it('takes effect where the topmost of our decorators stands, around @Transactional', async () => {
      const source = await typeOrmSource(server, database.port, 2);
      afterTest(() => source.destroy());
      @Global()
      @Module({ providers: [{ provide: DataSource, useValue: source }], exports: [DataSource] })
      class Sources {}
      @Injectable()
      class Orders {
        constructor(@Inject(TransactionHost) readonly host) {}
        @Retry({ delay: 1 }) @Transactional() @Timeout('5s') async retried() {
          await this.host.tx.query(mark(`attempt ${currentCall().attempt}`));
          if (currentCall().attempt === 1) throw refused();
        }
        @Fallback({ value: 'substitute' }) @Transactional() @Timeout('5s') async answered() {
          await this.host.tx.query(mark('half'));
          throw refused();
        }
      }
      const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
      const cls = ClsModule.forRoot({ plugins: [new ClsPluginTransactional({ adapter })] });
      const orders = (await startContext({ imports: [Sources, cls], providers: [Orders] })).app.get(Orders);
      await orders.retried();
      expect([await orders.answered(), await database.marks()]).toEqual(['substitute', ['attempt 2']]);
    });
  });
}
