// The manual's recipe for each ORM, run from the page.
import { expect, it } from '@jest/globals';
import * as drizzleOrm from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { memoryJobs } from 'nestjs-breakwater/jobs';
import * as tools from 'nestjs-breakwater/tools';
import * as typeorm from 'typeorm';
import { Bank } from '../../../../libs/test-kit/src/bank.js';
import { afterTest, failureOf, until } from '../../../../libs/test-kit/src/fixtures.js';
import { fromManual } from '../../../../libs/test-kit/src/manual.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { prismaOn } from '../../../../libs/test-kit/src/prisma.js';
import { knexPool, pgPool, typeOrmSource } from '../../../../libs/test-kit/src/sql-clients.js';

const MODULES = { 'drizzle-orm': drizzleOrm, 'nestjs-breakwater/tools': tools, typeorm };
const recipe = (name) => fromManual('durable-work/run-once.md', name, MODULES);
const messageOf = async (promise) => (await failureOf(promise)).message;

describeWithPostgres('runOnce with an ORM', () => {
  const bank = new Bank();

  async function start({ jobs, ...metadata } = {}) {
    const context = await startContext({ ...metadata, resilience: { store: bank.newStore(), jobs } });
    bank.resilience = context.resilience;
    return context;
  }

  async function openAccount() {
    await bank.rows('drop table if exists accounts; create table accounts as select 1 as id, 0 as balance');
    return async () => (await bank.rows('select balance from accounts'))[0].balance;
  }

  it("the manual's recipe for TypeORM survives a lost COMMIT", async () => {
    const [balance, Balances] = [await openAccount(), recipe('Balances')];
    const source = await typeOrmSource('postgres', bank.proxy.port, 4);
    afterTest(() => source.destroy());
    const { app } = await start({
      jobs: memoryJobs({ retry: { delay: 10 } }),
      imports: [tools.ToolsModule.register()],
      providers: [Balances, { provide: typeorm.DataSource, useValue: source }],
    });
    bank.loseNextCommit();
    const { ticket } = await app.get(tools.ToolExecutor).submit('credit', { account: 1, cents: 5 });
    await until(async () => (await bank.resilience.jobState(ticket)) === 'succeeded');
    expect([await balance(), await bank.countNotes()]).toEqual([5, 1]);
    const outside = bank.resilience.runOnce(
      (sql, values) => source.query(sql, values),
      () => undefined,
    );
    expect(await messageOf(outside)).toContain('outside a transaction');
  });

  it.each([
    ['Prisma', (port) => prismaOn(pgPool(port, 4)), (prisma) => prisma.$disconnect(), '$transaction'],
    ['Drizzle', (port) => drizzle(pgPool(port, 4)), (db) => db.$client.end(), 'transaction'],
    ['Knex', (port) => knexPool('postgres', port, 4), (db) => db.destroy(), 'transaction'],
  ])("the manual's recipe for %s survives a lost COMMIT", async (name, open, close, begin) => {
    const [balance, credit] = [await openAccount(), recipe(`creditWith${name}`)];
    await start();
    const db = open(bank.proxy.port);
    afterTest(() => close(db));
    let runs = 0;
    const run = () => (++runs === 1 && bank.proxy.cut('after', /commit/i), credit(db, bank.resilience, 5));
    expect([
      await bank.resilience.execute({ retry: { delay: 1 } }, run, { idempotent: true }),
      runs,
      await balance(),
    ]).toEqual([1, 2, 5]);

    const withoutTransaction = { [begin]: (work) => work(db) };
    expect(await messageOf(credit(withoutTransaction, bank.resilience, 5))).toContain(
      'outside a transaction',
    );
    expect(await balance()).toBe(5);
  });
});
