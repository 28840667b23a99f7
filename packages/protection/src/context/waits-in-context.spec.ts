// What the async context says about a wait for a pool or a frozen server, with pg as the client.
import { afterAll, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import pg from 'pg';
import { Coalesce, detached, Fallback, Retry, Timeout } from 'nestjs-breakwater';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import {
  afterTest,
  failureOf,
  gate,
  sleep,
  startServer,
  until,
  watch,
} from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { startProtectedApp } from '../../../../libs/test-kit/src/protected-app.js';
import { nodeProcess } from '../../../platform/src/process/node-process.js';

class Guarded {
  read;

  @Timeout(200)
  async limited(work) {
    return work();
  }

  @Retry({ maxAttempts: 3, delay: 1, idempotent: true })
  async retried(work) {
    return work();
  }

  @Coalesce({ key: () => 'all' })
  async shared(): Promise<unknown> {
    return this.read();
  }

  @Fallback({ value: 'fallback' })
  async withFallback(work) {
    return work();
  }
}

describeWithPostgres('with PostgreSQL', () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
    await postgres.pool.query('create table notes (text text)');
  });
  beforeEach(() => postgres.pool.query('truncate notes'));
  afterAll(() => postgres.stop());

  const notes = async () =>
    (await postgres.pool.query('select text from notes')).rows.map(({ text }) => text);

  async function start(protectClients, max = 10) {
    const alerts = [];
    const errors = { onError: (report) => alerts.push(report) };
    const started = await startProtectedApp({ protectClients, errors }, { providers: [Guarded] });
    const proxy = await CuttingProxy.start(postgres.port);
    const pool = new pg.Pool({
      host: '127.0.0.1',
      port: proxy.port,
      user: 'test',
      database: 'postgres',
      max,
    });
    pool.on('error', () => undefined);
    afterTest(async () => {
      postgres.thaw();
      await pool.end();
      proxy.stop();
    });
    const read = async () => (await pool.query('select 1 as one')).rows[0];
    const write = (text) => pool.query('insert into notes values ($1)', [text]);
    await read();
    return { ...started, alerts, proxy, pool, read, write, guarded: started.app.get(Guarded) };
  }

  describe('a wait for a full pool', () => {
    it('ends at the timeout of an enclosing call, and its statement is never sent', async () => {
      const { pool, guarded, write, read } = await start(true, 1);
      const taken = await pool.connect();
      let inner;
      const outer = await failureOf(guarded.limited(() => (inner = write('late'))));
      expect(await failureOf(inner)).toBe(outer);

      taken.release();
      await read();
      expect([await notes(), pool.waitingCount]).toEqual([[], 0]);
    });

    it('goes on in a method that has written, which would be left half done', async () => {
      const { pool, guarded, write } = await start(true, 1);
      let [taken, second] = [];
      const work = async () => {
        await write('first');
        taken = await pool.connect();
        await (second = write('second'));
      };
      await failureOf(guarded.limited(work));
      await until(() => second !== undefined);
      taken.release();
      await second;
      expect(await notes()).toEqual(['first', 'second']);
    });
  });

  describe('in an outage', () => {
    it('a health check or a fallback does not queue behind the held connections', async () => {
      const { proxy, pool, read, serve, guarded, actions } = await start({ databaseHold: '10m' }, 1);
      proxy.stop();
      await until(() => pool.totalCount === 0);
      const held = watch(read());
      await until(() => actions().length > 0);

      expect([(await serve(read, '/health')).status, await guarded.withFallback(read)]).toEqual([
        503,
        'fallback',
      ]);
      expect(held.state).toBe('pending');
    });

    it.each([
      'set search_path = app',
      "select set_config('app.tenant', 'a', false)",
      'select pg_advisory_lock(7)',
    ])(
      'nothing is held for a request that has sent %s, which a new connection would lack',
      async (setting) => {
        const { proxy, pool, read, serve, actions } = await start({ databaseHold: '10m' }, 1);
        const answer = await serve(async () => {
          await pool.query(setting);
          proxy.stop();
          await until(() => pool.totalCount === 0);
          return read();
        });
        expect([answer.status, actions()]).toEqual([503, []]);

        watch(serve(read));
        await until(() => actions().includes('held'));
      },
    );

    it('nothing is held for a request that has lost a transaction', async () => {
      const { proxy, pool, write, serve, actions } = await start({ databaseHold: '10m' });
      const answer = await serve(async () => {
        const client = await pool.connect();
        await client.query('begin');
        proxy.stop();
        await failureOf(client.query('select 1'));
        client.release(true);
        await write('half');
      });
      expect([answer.status, actions().includes('held')]).toEqual([503, false]);
    });
  });

  describe('on a frozen server', () => {
    const SHORT = { frozenAfter: 400 };

    it('a request that only reads is answered, once for all the attempts of a @Retry', async () => {
      const { serve, read, guarded, events, logs, proxy } = await start(SHORT);
      postgres.freeze();
      const answer = await serve(() => guarded.retried(read));

      const cuts = events.filter(({ action }) => action === 'cut');
      expect([answer.status, answer.body.error.code, cuts.length]).toEqual([504, 'TIMEOUT', 3]);
      expect(JSON.stringify(logs.errors)).toContain(
        `postgres server at 127.0.0.1:${proxy.port} did not answer`,
      );
    });

    it('a request that has written, is in a transaction or was answered is not cut, nor is other work', async () => {
      const { serve, read, write, pool, actions, guarded } = await start(SHORT);
      const [partner, frozen] = [await startServer(), gate()];
      let ready = 0;
      const readLater = () => ((ready += 1), frozen.promise.then(read));
      let afterAnswer;
      await serve(() => void (afterAnswer = readLater()));
      const requests = [
        () => write('first').then(readLater),
        () => fetch(partner.url, { method: 'POST' }).then(readLater),
        () => detached(readLater),
        () => Object.assign(guarded, { read: readLater }).shared(),
        async () => {
          const client = await pool.connect();
          await client.query('begin');
          return readLater().finally(() => client.query('commit').finally(() => client.release()));
        },
      ].map(async (work) => (await serve(work)).body);
      const others = [afterAnswer, readLater(), ...requests];
      await until(() => ready === others.length);
      postgres.freeze();
      frozen.open();

      // These began later, so the others have been overdue for as long as one of them.
      for (let count = 0; count < 2; count++) expect((await serve(read)).status).toBe(504);
      postgres.thaw();
      expect(await Promise.all(others)).toEqual(others.map(() => ({ one: 1 })));
      expect(actions()).toEqual(['cut', 'cut']);
    });

    it('a cut read that nobody awaits is reported, and does not end the process', async () => {
      const { serve, read, alerts } = await start(SHORT);
      postgres.freeze();
      let error;
      await serve(async () => void (error = await failureOf(read())));
      // Jest gives a test a copy of `process`, and Node tells the real one.
      expect(nodeProcess.emit('unhandledRejection', error, Promise.resolve())).toBe(true);
      expect(alerts).toHaveLength(1);
    });
  });

  it('a blocked event loop is not taken for a freeze', async () => {
    const { serve, pool, actions } = await start({ frozenAfter: 1_000 });
    const answer = await serve(async () => {
      const slow = pool.query('select 1 as one from pg_sleep(1.6)');
      await sleep(220);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1_200);
      return (await slow).rows;
    });
    expect([answer.body, actions()]).toEqual([[{ one: 1 }], []]);
  });
});
