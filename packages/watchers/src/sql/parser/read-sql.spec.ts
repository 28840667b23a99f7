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
  ['may-commit', 'CALL pay(1)'],
  ['may-commit', 'DO $body$ begin perform 1; end $body$'],
  ['may-commit', 'something new'],
  ['read write', 'select 1; truncate t'],
  ['lasting-write', 'select pg_advisory_lock(1)'],
  ['may-commit', undefined],
  ['write', 'select distinct on (id) debit(id) from t'],
  ['write', 'with u as(update"t"set a = 1 returning *)select * from u'],
  ['write', 'select * from debit(id) as (paid int)'],
  ['write', 'select @debit(1)'],
  ['write', 'select password(1)'],
  ['write', 'select total()'],
  ['write', 'select st_debit(1), pg_get_paid(1)'],
  ['write', 'select 1 --comment\r, debit(1)'],
  ['read', 'select 1 /* a /* b */ , debit(1) */'],
  ['read', 'select * from (values (1, 2)) v(a, b) where t.update = 1'],
  [
    'read',
    'select "t"."id", count(*) from "t" left join lateral (select coalesce(json_agg(x), \'[]\'::json)) "x" on true',
  ],
  ['read', ' -- nothing'],
  ['may-commit', 'select $a$ $A$ $a$, debit(1), $A$ $a$ $A$'],
  ['may-commit', "select 'unclosed"],
  ['may-commit', "commit prepared 'a'"],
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
  ['may-commit', 'alter table t add b int'],
  ['write', 'create temporary table t (a int)'],
  ['set-autocommit read', 'SET autocommit=0'],
  ['set-autocommit read', 'SET @@session.autocommit = @old'],
  ['read', "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = DEFAULT"],
  ['read', 'show create table t'],
  ['write', 'select 1--debit(1)'],
  ['may-commit', 'SET STATEMENT max_statement_time = 1 FOR UPDATE t SET a = 1'],
  ['may-commit', 'set global read_only = 1'],
  ...['analyze table t', 'flush tables', 'unlock tables', 'lock tables t write'].map((sql) => [
    'may-commit',
    sql,
  ]),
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

it.each([
  ['read', "select [delete], `drop`, strftime('%s') from t"],
  ['write', 'insert or replace into t values (1)'],
  ['begin', 'BEGIN IMMEDIATE'],
  ['may-commit', 'pragma user_version = 2'],
])('in SQLite, takes for "%s": %j', (expected, sql) => {
  expect(kinds('sqlite', sql)).toBe(expected);
});

it.each([
  ['insert into "shop"."orders" values (1)', 'orders'],
  ['UPDATE accounts SET a = 1', 'accounts'],
  ['delete from marks', 'marks'],
  ["copy t from 'secret'", undefined],
])('names the table of %j', (sql, table) => {
  expect(new SqlReader('postgres').read(sql)[0].target).toBe(table);
});

// Read in quadratic time, each of these would outlast the limit of a test many times over.
it.each(['/* ', '$a$ $b', "' \\", 'f(a, ', 'count(a, b, ', '(', '$a', '-', ') a(b '])(
  'reads a megabyte of %j',
  (piece) => {
    for (const dialect of ['postgres', 'mysql'])
      expect(new SqlReader(dialect).read(`select ${piece.repeat(999_000 / piece.length)}`)).toHaveLength(1);
  },
);
