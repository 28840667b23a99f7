import { expect, it } from '@jest/globals';
import { SqlReader } from './read-sql.js';

const kinds = (dialect, sql) =>
  new SqlReader(dialect)
    .read(sql)
    .map(({ kind }) => kind)
    .join(' ');

it.each([
  ['read', 'SELECT COUNT(1) AS "cnt" FROM "user" WHERE id IN ($1) FOR UPDATE'],
  ['read', '  (select version()) union (select lower(name) from t for no key update);\r\n'],
  ['read', "select 'insert; debit(1)', $$ delete $$, e'it\\'s; update' -- drop(x)\n /* merge */"],
  [
    'read',
    'with recursive t(n) as (values (1)) select n::numeric(10, 2), "update" from t join unnest($1) as u(id) on (true)',
  ],
  [
    'read',
    'select pg_catalog.pg_get_expr(a, b), json_agg(x) filter (where y) over (partition by z), updated_at from t',
  ],
  ['read read', "SET client_min_messages TO warning; SET TIME ZONE INTERVAL '+00:00' HOUR TO MINUTE;"],
  ['read', 'SAVEPOINT typeorm_1'],
  ['write', 'SELECT debit($1)'],
  ['write', 'select * from billing."Debit" ($1)'],
  ['write', 'select public.count(1), überweisen(2)'],
  ['write', "select nextval('ids')"],
  ['write', "select pg_notify('a', 'b')"],
  ['write', 'select * into archive from t'],
  ['write', 'WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone'],
  ['write', 'explain analyze update t set a = 1'],
  ['write', '/* app */ INSERT INTO t VALUES (1)'],
  ['write', 'CALL pay(1)'],
  ['write', 'DO $body$ begin perform 1; end $body$'],
  ['write', 'something new'],
  ['read write', 'select 1; truncate t'],
  ['lasting-write', 'select pg_advisory_lock(1)'],
  ['lasting-write', undefined],
  ['begin', 'START TRANSACTION'],
  ['begin write commit', 'BEGIN; update t set a = 1; END;'],
  ['commit begin', 'commit and chain'],
  ['rollback', 'ROLLBACK;'],
  ['rollback-to-savepoint', 'ROLLBACK TO SAVEPOINT "sp1";'],
])('in PostgreSQL, takes for "%s": %j', (expected, sql) => {
  expect(kinds('postgres', sql)).toBe(expected);
});

it.each([
  ['read', "select ifnull(`delete`, 'it\\'s; drop(x)'), \"update\" from t # insert"],
  ['read', 'select a into @a from t'],
  ['write', 'select `debit`(1)'],
  ['write', 'set @paid = debit(1)'],
  ['write', 'select 1 /*!50000 , debit(1) */'],
  ['write', 'replace into t values (1)'],
  ['commit begin', 'BEGIN'],
  ['commit write', 'alter table t add b int'],
  ['write', 'create temporary table t (a int)'],
  ['autocommit-off', 'SET autocommit=0'],
])('in MySQL, takes for "%s": %j', (expected, sql) => {
  expect(kinds('mysql', sql)).toBe(expected);
});

it('names a statement in fixed words only', () => {
  const seen = (sql) => new SqlReader('postgres').read(sql)[0].seen;
  expect(["insert into t values ('secret')", 'secret', 'select secret()'].map(seen)).toEqual([
    'an INSERT',
    'an SQL statement',
    'a query that calls a function which may write',
  ]);
});
