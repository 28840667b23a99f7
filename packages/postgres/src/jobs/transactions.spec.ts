import { afterAll, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { currentCall } from 'nestjs-breakwater';
import { afterTest, failureOf, gate, until } from '../../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../../libs/test-kit/src/jobs-app.js';
import { ORMS, outboxRecipe } from '../../../../libs/test-kit/src/orm-recipes.js';
import { describeWithPgbouncer, startPgbouncer } from '../../../../libs/test-kit/src/pgbouncer.js';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { postgresSchema } from '../index.js';

describeWithPostgres("a job in the caller's transaction", () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres('fsync=on');
    await postgres.pool.query('create database other');
  });
  beforeEach(() =>
    postgres.pool.query(
      'drop schema if exists breakwater cascade; drop table if exists orders; create table orders (id text primary key)',
    ),
  );
  afterAll(() => postgres.stop());

  const urlOf = (database = 'postgres', port = postgres.port) =>
    `postgres://test@127.0.0.1:${port}/${database}`;
  const column = async (sql) => (await postgres.pool.query({ text: sql, rowMode: 'array' })).rows.flat();

  /** The manual's recipe, which saves an order and calls `submit(input, { transaction })` in one transaction. */
  async function recipeOf(name, port = postgres.port) {
    const [db, order] = [await ORMS[name](port), outboxRecipe(`orderWith${name}`)];
    return (id, submit) => order(db, { submit: (_, input, options) => submit(input, options) }, id);
  }

  async function begin(isolation = 'read committed') {
    const client = await postgres.pool.connect();
    afterTest(() => client.release(true));
    await client.query(`begin isolation level ${isolation}`);
    return { transaction: (sql, values) => client.query(sql, values), end: (how) => client.query(how) };
  }

  async function expectOnlyCommittedJobs(name, port) {
    const [order, { tools, payments, reach }] = [
      await recipeOf(name, port),
      await startJobsApp(urlOf('postgres', port)),
    ];
    payments.behave = () => column('select id from orders');
    const [id, tickets] = [`it's $1 ? "é" 🙂`, []];
    const submit = async (input, options) =>
      tickets.push((await tools.submit('charge', input, options)).ticket);
    await order(id, submit);
    await failureOf(order(id, submit));
    expect(await reach(tickets[0])).toEqual({ state: 'succeeded', result: [id] });
    expect((await failureOf(tools.status(tickets[1]))).code).toBe('UNKNOWN_TICKET');
    expect(payments.runs.map(({ args }) => args)).toEqual([[{ id }]]);
  }

  describe.each(Object.keys(ORMS))('with %s', (name) => {
    it('runs if that commits, and not if it rolls back', () => expectOnlyCommittedJobs(name, postgres.port));

    it('meets its running twin under REPEATABLE READ, and tells of a reused ticket without spoiling the transaction', async () => {
      await postgres.pool.query("alter role test set default_transaction_isolation = 'repeatable read'");
      afterTest(() => postgres.pool.query('alter role test reset all'));
      const [order, { tools, payments, reach }, held] = [
        await recipeOf(name),
        await startJobsApp(urlOf()),
        gate(),
      ];
      let call, reused;
      payments.behave = () => (call = currentCall()) && held.promise;
      await tools.submit('charge', { id: 'a' }, { ticket: 'a' });
      await until(() => call);

      await order('a', async (input, { transaction }) => {
        await transaction(
          "select 1 / (current_setting('transaction_isolation') = 'repeatable read')::int",
          [],
        );
        call.progress('after the snapshot');
        await until(async () => (await tools.status('a')).progress);
        await tools.submit('charge', input, { transaction, ticket: 'a' });
        reused = await failureOf(tools.submit('charge', 'other input', { transaction, ticket: 'a' }));
      });
      held.open();
      await reach('a');
      expect([reused.code, await column('select id from orders'), payments.runs.length]).toEqual([
        'TICKET_REUSED',
        ['a'],
        1,
      ]);
    });

    it("names the rights that the transaction's user lacks, and needs no others", async () => {
      const [order, { tools, reach }, role] = [
        await recipeOf(name),
        await startJobsApp(urlOf()),
        `user_${name}`,
      ];
      await postgres.pool.query(`create role ${role}; grant insert on orders to ${role}`);
      const submit = async (input, { transaction }) => {
        await transaction(`set local role ${role}`, []);
        await tools.submit('charge', input, { transaction, ticket: 'a' });
      };
      for (const right of ['usage on schema', 'select, insert on all tables in schema']) {
        await expect(order('a', submit)).rejects.toThrow(
          'grant it USAGE on the schema breakwater, and SELECT and INSERT',
        );
        await postgres.pool.query(`grant ${right} breakwater to ${role}`);
      }
      await order('a', submit);
      expect((await reach('a')).state).toBe('succeeded');
    });

    it('is refused on another database, whether or not that has the schema too', async () => {
      const [order, { tools }] = [await recipeOf(name), await startJobsApp(urlOf('other'))];
      for (const setUp of ['select', postgresSchema]) {
        await postgres.pool.query(setUp);
        expect(
          await failureOf(order('a', (input, options) => tools.submit('charge', input, options))),
        ).toMatchObject({
          name: 'ConfigurationError',
          message: expect.stringMatching(
            /on another database than the queue, which is in PostgreSQL at .*\/other; point/,
          ),
        });
      }
      expect(await column('select ticket from breakwater.jobs')).toEqual([]);
    });
  });

  describeWithPgbouncer('behind PgBouncer', () => {
    it.each(['TypeOrm', 'Prisma'])('runs only if that commits, with %s', async (name) => {
      await expectOnlyCommittedJobs(name, await startPgbouncer(postgres.port, { default_pool_size: 2 }));
    });
  });

  it('keeps the order of its transaction, and holds up no other job meanwhile', async () => {
    const [{ tools, payments, reach }, { transaction, end }] = [
      await startJobsApp(urlOf(), { concurrency: 1 }),
      await begin(),
    ];
    for (const ticket of 'cab') await tools.submit('charge', ticket, { transaction, ticket });
    await reach((await tools.submit('charge', 'outside')).ticket);
    await end('commit');
    await reach('b');
    expect(payments.runs.map(({ args }) => args[0])).toEqual(['outside', 'c', 'a', 'b']);
  });

  it('does not make two SERIALIZABLE transactions conflict', async () => {
    const [{ tools, reach }, ...both] = [
      await startJobsApp(urlOf()),
      await begin('serializable'),
      await begin('serializable'),
    ];
    for (const [index, { transaction }] of [...both, ...both].entries())
      await tools.submit('charge', index, { transaction, ticket: String(index) });
    for (const { end } of both) await end('commit');
    for (const ticket of '0123') expect((await reach(ticket)).state).toBe('succeeded');
  });

  it("makes a plain submit of its ticket wait, but not keep the queue's connection for long", async () => {
    const [{ tools }, { transaction }] = [await startJobsApp(urlOf()), await begin()];
    await tools.submit('charge', 1, { transaction, ticket: 'a' });
    expect(await failureOf(tools.submit('charge', 1, { ticket: 'a' }))).toMatchObject({
      name: 'QueueUnavailableException',
      ticket: 'a',
    });
    await until(async () => (await column('select pid from pg_locks where not granted')).length === 0);
  });

  it("needs the client's result only to check a ticket of the caller's own", async () => {
    const [{ tools, reach }, open] = [await startJobsApp(urlOf()), await begin()];
    const transaction = (sql, values) => open.transaction(sql, values).then(() => undefined);
    const { ticket } = await tools.submit('charge', 1, { transaction });
    await open.end('commit');
    expect((await reach(ticket)).state).toBe('succeeded');
    await expect(tools.submit('charge', 2, { transaction, ticket })).rejects.toThrow(
      "let it return the client's result",
    );
  });

  it('goes through the outbox if there is one, which may be on another database', async () => {
    const outbox = { dialect: 'postgres', query: (sql, values) => postgres.pool.query(sql, values) };
    const [{ tools, payments }, { transaction, end }] = [
      await startJobsApp(urlOf('other'), { outbox }),
      await begin(),
    ];
    await tools.submit('charge', 1, { transaction });
    await end('commit');
    await until(() => payments.runs.length > 0);
    expect(payments.runs).toMatchObject([{ args: [1] }]);
  });
});
