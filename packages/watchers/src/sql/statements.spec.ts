// Statements whose text hides a write or a commit, on the real servers.
import { expect, it } from '@jest/globals';
import mysql from 'mysql2/promise';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import { afterTest, failureOf, quiet, refused, sleep } from '../../../../libs/test-kit/src/fixtures.js';
import { loginTo, pgPool } from '../../../../libs/test-kit/src/sql-clients.js';
import { createPolicy, detached } from '../../../module/src/index.js';

const DEBIT = 'update accounts set balance = balance - 10 where id = 1';

/** Sends the statements under a bare retry, fails, and says how often that ran. */
async function runsOf(connection, steps) {
  let runs = 0;
  const work = async () => {
    runs += 1;
    for (const step of steps) await (typeof step === 'string' ? connection.query(step) : step(connection));
    throw refused();
  };
  expect((await failureOf(createPolicy({ retry: { delay: 1 }, logger: quiet }).execute(work))).code).toBe(
    'ECONNREFUSED',
  );
  return runs;
}

describeWithDatabase('postgres', (database) => {
  async function connect() {
    const pool = pgPool(database.port, 1);
    afterTest(() => pool.end());
    await pool.query(
      `create or replace function debit(int) returns int language sql as '${DEBIT} returning 1'`,
    );
    await pool.query(
      `create or replace procedure pay() language plpgsql as 'begin ${DEBIT}; commit; raise sqlstate ''55P03''; end'`,
    );
    return pool;
  }

  it.each([
    [['select distinct on (id) debit(id) from accounts where id = 1']],
    [['with u as(update"accounts"set balance=balance-10 where id=1 returning *)select * from u']],
    [[(pool) => pool.query('call pay()').catch(() => undefined)]],
    [[`begin; ${DEBIT}; commit`]],
    [['begin', DEBIT, (pool) => detached(() => pool.query('commit'))]],
  ])('%j debits once', async (steps) => {
    expect([await runsOf(await connect(), steps), await database.balances()]).toEqual([1, [90, 100]]);
  });
});

describeWithDatabase('mariadb', (database) => {
  async function connect() {
    const connection = await mysql.createConnection(loginTo('mariadb', database.port));
    afterTest(() => connection.end());
    await connection.query('create table if not exists log (id int)');
    return connection;
  }
  const around = (commits) => ['begin', DEBIT, commits, 'rollback'];

  it.each([
    [[`SET STATEMENT max_statement_time = 60 FOR ${DEBIT}`]],
    [around('analyze table log')],
    [around('flush tables log')],
    [around('begin not atomic commit; end')],
    [around((connection) => detached(() => connection.query('truncate log')))],
    [
      [
        'set autocommit = 0',
        (connection) => detached(() => connection.query('lock tables accounts write')),
        DEBIT,
        'unlock tables',
        'rollback',
      ],
    ],
    [['set @old = @@autocommit', 'set autocommit = 0', DEBIT, 'set autocommit = @old', 'rollback']],
    [['set autocommit = 0', (connection) => connection.changeUser({ user: 'root' }), DEBIT, 'rollback']],
    [['set autocommit = 0', DEBIT, 'commit']],
  ])('%j debits once', async (steps) => {
    expect([await runsOf(await connect(), steps), await database.balances()]).toEqual([1, [90, 100]]);
  });

  it.each([
    [['begin', DEBIT, 'rollback']],
    [['set autocommit = 0', DEBIT, 'rollback', 'set autocommit = 1']],
    [[(connection) => connection.execute('select ?', [1]), (connection) => connection.ping()]],
    [[async () => (await mysql.createConnection(loginTo('mariadb', database.port))).end()]],
  ])('%j is retried', async (steps) => {
    expect([await runsOf(await connect(), steps), await database.balances()]).toEqual([3, [100, 100]]);
  });

  it('with autocommit off, the transaction belongs to whoever turned that off', async () => {
    const [connection, policy] = [await connect(), createPolicy({ timeout: 10, logger: quiet })];
    const caller = async () => {
      await connection.query('set autocommit = 0');
      await policy.execute(() => sleep(50).then(() => connection.query(DEBIT)));
      await connection.query('commit');
    };
    await createPolicy({}).execute(caller);
    expect(await database.balances()).toEqual([90, 100]);
  });
});
