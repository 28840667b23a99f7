import { describe, expect, it } from '@jest/globals';
import { TraitsReader } from './statement-traits.js';

describe('the traits of a statement', () => {
  const postgres = new TraitsReader('postgres');

  it.each([
    ['select * from orders where note = $1', { isRead: true, setsState: false }],
    ["select 'set_config(' -- listen", { isRead: true, setsState: false }],
    ['select lastval()', { isRead: false, setsState: false }],
    ["select current_setting('transaction_read_only')", { isRead: false, setsState: false }],
    ['select current_setting($1)', { isRead: false }],
    ['select setting from pg_settings where name = $1', { isRead: false }],
    ['SHOW ALL', { isRead: false }],
    ["select * from orders where tenant = current_setting('app.tenant')", { isRead: true }],
    ['fetch 10 from orders', { isRead: false }],
    ['update orders set paid = true', { isRead: false, setsState: false }],
    ["select set_config('a', lower($1), true)", { setsState: false }],
    ["select set_config('a', $1, $2)", { isRead: false, setsState: true }],
    ["select pg_catalog.set_config('a', 'true', false)", { isRead: false, setsState: true }],
    ['select set_tenant(7)', { isRead: false, setsState: true }],
    ['insert into visits (tenant) values (7) on conflict (tenant) do nothing', { setsState: false }],
    ['set local role reader', { setsState: false }],
    ['set role reader', { setsState: true }],
    ['select * into temp recent from orders', { setsState: true }],
    ['create table pg_temp.recent (id int)', { setsState: true }],
    ['select pg_advisory_xact_lock(1)', { locks: 0 }],
    ['select pg_try_advisory_lock(1), pg_advisory_lock_shared(2)', { locks: 2 }],
    ['unlisten news', { listens: -1 }],
    ['start transaction read only', { leavesTransactionOpen: true, makesTransactionReadOnly: true }],
    ['commit and chain', { leavesTransactionOpen: true }],
    ['rollback to savepoint first', { leavesTransactionOpen: undefined }],
    ["select 'unclosed", { isRead: false, setsState: true }],
  ])('in PostgreSQL: %s', (sql, traits) => {
    expect(postgres.read(sql)).toMatchObject(traits);
  });

  it.each([
    ['select @@version', { isRead: true }],
    ['select @tenant := 7', { isRead: false, setsState: true }],
    ['select last_insert_id()', { isRead: false }],
    ['select @@session.tx_read_only', { isRead: false }],
    ['select @@in_transaction', { isRead: false }],
    ["show session variables like '%read_only'", { isRead: false }],
    ['show warnings', { isRead: false }],
    ['set local sql_mode = 1', { setsState: true }],
    ['lock tables orders write', { setsState: true, locks: 1 }],
  ])('in MySQL: %s', (sql, traits) => {
    expect(new TraitsReader('mysql').read(sql)).toMatchObject(traits);
  });
});
