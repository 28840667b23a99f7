import { afterAll, beforeAll, beforeEach, expect, it } from '@jest/globals';
import { failureOf, gate, quiet } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { classify, createPolicy, detached } from 'nestjs-breakwater/core';

describeWithPostgres('a real PostgreSQL', () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });
  afterAll(() => postgres.stop());
  beforeEach(() =>
    postgres.pool.query(
      'drop table if exists account; create table account (id int primary key, cents int); insert into account values (1, 100), (2, 100)',
    ),
  );

  async function inTransaction(work) {
    const client = await postgres.pool.connect();
    try {
      await client.query('begin');
      await work(client);
      await client.query('commit');
    } catch (error) {
      await client.query('rollback');
      throw error;
    } finally {
      client.release();
    }
  }

  it.each([
    ['a bare retry', (statement) => statement()],
    [
      'a bare retry, though a statement inside has its own',
      (statement) => createPolicy({ retry: { delay: 1 }, idempotent: true }).execute(statement),
    ],
  ])('has a deadlock mended by %s, and each transfer made once', async (_, guard) => {
    const policy = createPolicy({
      retry: { delay: 5 },
      circuitBreaker: { consecutiveFailures: 1 },
      logger: quiet,
    });
    const retried = [];
    policy.onEvent((event) => event.type === 'retry' && retried.push(event.error.code));
    const locked = { 1: gate(), 2: gate() };
    const transfer = (from, to, cents) =>
      policy.execute(() =>
        inTransaction(async (client) => {
          await client.query('update account set cents = cents - $1 where id = $2', [cents, from]);
          locked[from].open();
          await detached(() => locked[to].promise);
          await guard(() => client.query('update account set cents = cents + $1 where id = $2', [cents, to]));
        }),
      );

    await Promise.all([transfer(1, 2, 10), transfer(2, 1, 3)]);
    expect(retried).toEqual(['40P01']);
    expect((await postgres.pool.query('select cents from account order by id')).rows).toEqual([
      { cents: 93 },
      { cents: 107 },
    ]);
  });

  it.each([
    ['insert into account values (1, 0)', { kind: 'business', countsAgainstBreaker: false }],
    ['selec 1', { kind: 'programming', decision: 'NON_RETRYABLE' }],
    [
      'set local statement_timeout = 10; select pg_sleep(1)',
      { kind: 'system', decision: 'RETRYABLE', delivery: 'rejected' },
    ],
    [
      'select pg_terminate_backend(pg_backend_pid())',
      { kind: 'system', decision: 'RETRYABLE', delivery: 'unknown' },
    ],
  ])('has "%s" classified', async (sql, verdict) => {
    expect(classify(await failureOf(postgres.pool.query(sql)))).toMatchObject(verdict);
  });
});
