// A caller is not freed from a method that runs in its transaction. Both accounts start at 100.
import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable } from '@nestjs/common';
import { Interval, ScheduleModule } from '@nestjs/schedule';
import PQueue from 'p-queue';
import { concatMap, from, lastValueFrom, Observable } from 'rxjs';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import {
  afterTest,
  AMPLE_MS,
  failureOf,
  gate,
  hang,
  quiet,
  refused,
  sleep,
  until,
  watch,
} from '../../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../../libs/test-kit/src/jobs-app.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import { SQL_CLIENTS, typeOrmSource } from '../../../../libs/test-kit/src/sql-clients.js';
import { RequestScope } from '../../../core/src/context/request-scope.js';
import { runInScope } from '../../../core/src/context/scope.js';
import {
  CircuitBreaker,
  createPolicy,
  currentCall,
  definePolicy,
  detached,
  Fallback,
  Hedge,
  Timeout,
  TimeoutException,
} from '../../../module/src/index.js';

const LIMIT_MS = 20;
const add = (id, amount) => `update accounts set balance = balance + ${amount} where id = ${id}`;
const pastTheLimit = () => sleep(LIMIT_MS * 3);
const inRequest = (work) => runInScope(new RequestScope(), work);
const Passing = definePolicy({ name: 'passing', inside: 'retry', create: () => (_call, next) => next() });

class Guards {
  @Timeout(LIMIT_MS) async timeout(work) {
    return work();
  }
  @Timeout({ attempt: false, total: LIMIT_MS }) async total(work) {
    return work();
  }
  @Timeout({ attempt: false, total: LIMIT_MS }) @Passing() async custom(work) {
    return work();
  }
  @Fallback({ handler: (_error, work) => work() }) async failing(_work) {
    throw refused();
  }
  async fallback(work) {
    return this.timeout(() => this.failing(work));
  }
  async nested(work) {
    return this.timeout(() => this.breaker(work));
  }
  @CircuitBreaker() async breaker(work) {
    return work();
  }
  @Timeout({ stream: LIMIT_MS }) async *generator(work) {
    yield 'begun';
    yield await work();
  }
  @Timeout({ stream: LIMIT_MS }) observable(work): Observable<unknown> {
    return from([async () => 'begun', work]).pipe(concatMap((step) => step()));
  }
  @Hedge({ after: 1, idempotent: true }) async hedged(work) {
    return work();
  }
  @Fallback({ value: 'saved' }) async answered(work) {
    return work();
  }
}

const WAYS = {
  ...Object.fromEntries(
    ['timeout', 'total', 'custom', 'fallback', 'nested'].map((name) => [
      name,
      (guards, work) => guards[name](work),
    ]),
  ),
  abort: (_guards, work) =>
    createPolicy({ logger: quiet }).execute(work, { signal: AbortSignal.timeout(LIMIT_MS) }),
  generator: (guards, work) => lastValueFrom(from(guards.generator(work))),
  observable: (guards, work) => lastValueFrom(guards.observable(work)),
};

const slowTransfer = (query) => async () => {
  await pastTheLimit();
  await query(add(1, -10));
  await pastTheLimit();
  await query(add(2, 10));
  return 'moved';
};

for (const server of ['postgres', 'mariadb']) {
  describeWithDatabase(server, (database) => {
    async function start(name = Object.keys(SQL_CLIENTS[server])[0], poolSize = 3) {
      const { app, logs } = await startContext({ providers: [Guards] });
      const db = await SQL_CLIENTS[server][name](database.proxy.port, poolSize);
      afterTest(() => db.close());
      return { db, logs, guards: app.get(Guards) };
    }

    describe.each(Object.keys(SQL_CLIENTS[server]))('through %s', (name) => {
      it('a method that succeeds late gives its value, with a context or none, and the log says so once', async () => {
        const { db, guards, logs } = await start(name);
        const transfer = () => db.transaction((query) => guards.timeout(slowTransfer(query)));
        expect([await transfer(), await inRequest(transfer), await database.balances()]).toEqual([
          'moved',
          'moved',
          [80, 120],
        ]);
        expect(logs.warnings).toEqual([expect.stringContaining("in its caller's transaction")]);
      });

      it('one that took its signal fails, once it has ended', async () => {
        const { db, guards } = await start(name);
        let hasEnded = false;
        const heeding = async (query) => {
          const { signal } = currentCall();
          await query(add(1, -10));
          await pastTheLimit();
          if (!signal.aborted) await query(add(2, 10));
          hasEnded = true;
        };
        const error = await failureOf(
          inRequest(() => db.transaction((query) => guards.timeout(() => heeding(query)))),
        );
        expect([error.code, hasEnded, await database.balances()]).toEqual(['TIMEOUT', true, [100, 100]]);
      });

      it('a transfer whose connection is lost before its timeout is whole or absent', async () => {
        const { db, guards } = await start(name);
        let work;
        database.proxy.cut('after', /'cut'/);
        const cutThenSlow = async (query) => {
          await query(add(1, -10));
          await query("select 'cut'").catch(() => undefined);
          await pastTheLimit();
          await query(add(2, 10));
        };
        await failureOf(
          inRequest(() => db.transaction((query) => guards.timeout(() => (work = cutThenSlow(query))))),
        );
        await work.catch(() => undefined);
        expect(await database.balances()).toEqual([100, 100]);
      });
    });

    it.each(Object.keys(WAYS))('the caller of a %s waits for the method', async (way) => {
      const { db, guards } = await start('TypeORM');
      let hasEnded = false;
      const work = (query) => () => slowTransfer(query)().finally(() => (hasEnded = true));
      const [{ status }] = await Promise.allSettled([
        inRequest(() => db.transaction((query) => WAYS[way](guards, work(query)))),
      ]);
      expect([hasEnded, await database.balances()]).toEqual([
        true,
        status === 'fulfilled' ? [90, 110] : [100, 100],
      ]);
    });

    it('a nested TypeORM transaction that times out leaves no connection in a transaction', async () => {
      const [{ guards }, source] = [await start(), await typeOrmSource(server, database.port, 1)];
      afterTest(() => source.destroy());
      const nested = (manager) => manager.transaction((inner) => slowTransfer((sql) => inner.query(sql))());
      await inRequest(() => source.transaction((manager) => guards.timeout(() => nested(manager))));
      await source.transaction((manager) => manager.query(add(1, 0)));
      expect(await database.balances()).toEqual([90, 110]);
    });

    it('a guarded call after the timeout is not refused, since it may be the rollback', async () => {
      const { db, guards } = await start();
      const rollingBack = async (query) => {
        await query(add(1, -10));
        await pastTheLimit();
        return guards.breaker(() =>
          query('ROLLBACK').then(() => [currentCall().signal.aborted, currentCall().remainingMs]),
        );
      };
      const seen = await db.transaction((query) => guards.timeout(() => rollingBack(query)));
      expect([seen, await database.balances()]).toEqual([
        [false, Infinity],
        [100, 100],
      ]);
    });

    it('a method that took its signal and itself committed gives its value', async () => {
      const { db, guards } = await start();
      const committing = (query) =>
        currentCall().signal && slowTransfer(query)().finally(() => query('COMMIT'));
      expect(await db.transaction((query) => guards.timeout(() => committing(query)))).toBe('moved');
    });

    it('the wait ends when other code ends the transaction', async () => {
      const { db, guards } = await start();
      let call;
      await db.transaction(async () => {
        call = watch(guards.timeout(hang));
        await pastTheLimit();
        expect(call.state).toBe('pending');
      });
      await until(() => call.error instanceof TimeoutException);
    });

    it("a call is held by a stranger's transaction only once it has used it", async () => {
      const [{ db, guards }, began, over] = [await start(), gate(), gate()];
      const holder = inRequest(() => db.transaction((query) => (began.open(query), over.promise)));
      const query = await began.promise;
      const timesOut = () => failureOf(guards.timeout(hang));
      await Promise.all([timesOut(), inRequest(timesOut)]);
      const late = () =>
        guards.timeout(() =>
          query('select 1')
            .then(pastTheLimit)
            .then(() => 'late'),
        );
      expect(await inRequest(late)).toBe('late');
      over.open();
      await holder;
    });

    it("a detached call, and one beside a sibling's own transaction, is freed", async () => {
      const [{ db, guards }, began, over] = [await start(), gate(), gate()];
      const errors = await inRequest(async () => {
        const first = await db.transaction(() => detached(() => failureOf(guards.timeout(hang))));
        const sibling = guards.breaker(() => db.transaction(() => (began.open(), over.promise)));
        await began.promise;
        const second = await failureOf(guards.timeout(hang));
        over.open();
        await sibling;
        return [first.code, second.code];
      });
      expect(errors).toEqual(['TIMEOUT', 'TIMEOUT']);
    });

    it('no hedge starts in it', async () => {
      const { db, guards } = await start();
      let runs = 0;
      await db.transaction(() => guards.hedged(() => (runs++, pastTheLimit())));
      expect(runs).toBe(1);
    });

    it('no other request fails because one timed out in a shared queue, or had started a flusher', async () => {
      const [{ db, guards }, queue, waiting] = [await start(), new PQueue({ concurrency: 1 }), []];
      const save = () => db.query("insert into marks values ('other')");
      const slow = async (query) => {
        const flusher = setInterval(() => waiting.splice(0).forEach((resolve) => resolve(save())), 5);
        afterTest(() => clearInterval(flusher));
        await queue.add(() => query(add(1, 0)).then(pastTheLimit));
        currentCall().signal.throwIfAborted();
      };
      const timedOut = failureOf(
        inRequest(() => db.transaction((query) => guards.timeout(() => slow(query)))),
      );
      await until(() => queue.pending > 0 || waiting.length === 0);
      const queued = Array.from({ length: 10 }, () => inRequest(() => queue.add(save)));
      await timedOut;
      const flushed = Array.from({ length: 10 }, () => new Promise((resolve) => waiting.push(resolve)));
      await Promise.all([...queued, ...flushed]);
      expect(await database.marks()).toHaveLength(20);
    });

    it.each(ADAPTERS)('two requests with one x-request-id are strangers on %s', async (adapter) => {
      const [{ db, guards }, began, over] = [await start(), gate(), gate()];
      @Controller()
      class Routes {
        @Get('hold') hold() {
          return db.transaction(() => (began.open(), over.promise));
        }
        @Get('slow') slow() {
          return guards.timeout(() => over.promise.then(() => db.query("insert into marks values ('late')")));
        }
      }
      const [{ get }, headers] = [
        await startApp(adapter, { controllers: [Routes] }),
        { 'x-request-id': 'same' },
      ];
      const holding = get('/hold', { headers });
      await began.promise;
      expect((await get('/slow', { headers })).status).toBe(504);
      over.open();
      await holding;
      await until(async () => (await database.marks()).length === 1);
    });

    it('each run of an @Interval is a context of its own', async () => {
      const [{ db, guards }, over, outcome] = [await start(), gate(), gate()];
      @Injectable()
      class Ticks {
        runs = 0;
        @Interval(5) async tick() {
          if (++this.runs === 1) return db.transaction(() => ((this.isOpen = true), over.promise));
          if (this.isOpen) outcome.open(await failureOf(guards.timeout(hang)));
        }
      }
      await startContext({ imports: [ScheduleModule.forRoot()], providers: [Ticks] });
      expect(await Promise.race([outcome.promise, sleep(AMPLE_MS)]).finally(over.open)).toBeInstanceOf(
        TimeoutException,
      );
    });

    describeWithRedis('with a queue', () => {
      it('defer does not apply in it', async () => {
        const [{ db }, jobs] = [await start(), await startJobsApp((await startRedis()).url)];
        jobs.payments.behave = () => Promise.reject(refused());
        expect((await failureOf(db.transaction(() => jobs.payments.deferring()))).code).toBe('ECONNREFUSED');
        expect(await jobs.payments.deferring()).toBe('queued');
      });
    });

    if (server !== 'postgres') return;

    it('an advisory lock is released in a finally, after the timeout', async () => {
      const { db, guards } = await start();
      const locking = (query) =>
        query('select pg_advisory_lock(1)')
          .then(pastTheLimit)
          .finally(() => query('select pg_advisory_unlock(1)'));
      await db.transaction((query) => guards.timeout(() => locking(query)));
      expect(await database.rows("select 1 from pg_locks where locktype = 'advisory'")).toEqual([]);
    });

    it('a fallback does not hide a statement of over 1 MB that breaks it', async () => {
      const { db, guards } = await start();
      const saving = db.transaction(async (query) => {
        await query(`${add(1, -10)}; set local statement_timeout = 200`);
        return guards.answered(() => query(`select pg_sleep(5), '${'x'.repeat(1_100_000)}'`));
      });
      await expect(saving).rejects.toThrow('statement timeout');
    });
  });
}
