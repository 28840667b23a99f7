import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { classify, Fallback, Timeout, TimeoutException } from 'nestjs-breakwater';
import { ConnectionRefusedError } from 'sequelize';
import { afterTest, failureOf, gate, sleep, until, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { PG_CLIENTS, type PgClient } from '../../../../libs/test-kit/src/postgres-clients.js';
import { describeWithPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { prismaOn } from '../../../../libs/test-kit/src/prisma.js';
import {
  insert,
  LONG_HOLD,
  startProtected,
  TestPostgres,
} from '../../../../libs/test-kit/src/protected-postgres.js';
import { sequelizePool } from '../../../../libs/test-kit/src/sql-clients.js';
import { classifyFully } from '../../../errors/src/classify/classify.js';

@Injectable()
class Reports {
  @Timeout('100ms')
  async quickly(read: () => Promise<unknown>): Promise<unknown> {
    return read();
  }

  @Fallback(() => 'stale')
  async orStale(read: () => Promise<unknown>): Promise<unknown> {
    return read();
  }
}

describeWithPostgres('protectClients, with the clients that stand on pg', () => {
  const database = new TestPostgres();
  const promoted = new TestPostgres();

  async function connect(name: string, poolSize: number, port = database.port): Promise<PgClient> {
    const client = await PG_CLIENTS[name]!(port, poolSize);
    afterTest(() => client.close());
    await client.query('select 1');
    return client;
  }

  /** Also lets the clients hear that their idle connections are gone. */
  const shutDown = (): Promise<void> => database.server.shutDown().then(() => sleep(10));

  describe.each(Object.keys(PG_CLIENTS))('%s', (name) => {
    it('gets through a restart, with each write made once, and holds nothing under a fallback', async () => {
      const { app, untilHeld } = await startProtected(LONG_HOLD, { providers: [Reports] });
      const client = await connect(name, 2);
      await shutDown();

      const calls = Promise.all([
        client.query(insert('a')),
        client.transaction((query) => query(insert('b'))),
        client.query(insert('c')),
        client.query('select 1'),
      ]);
      await untilHeld();
      // Held dials fill the pool by now.
      expect(await app.get(Reports).orStale(() => client.query(insert('never')))).toBe('stale');
      await database.server.startAgain();

      await calls;
      expect(await database.marks()).toEqual(['a', 'b', 'c']);
    });

    it('finds the new primary after a failover that leaves its connection read-only', async () => {
      await startProtected();
      const proxy = await database.proxy();
      const client = await connect(name, 1, proxy.port);
      await database.demote();
      proxy.switchTo(promoted.port);

      await failureOf(client.transaction((query) => query(insert('refused'))));
      await client.transaction((query) => query(insert('a')));

      expect([await database.marks(), await promoted.marks()]).toEqual([[], ['a']]);
    });

    it('is freed by timeouts when two transactions each wait for a third connection of a pool of two', async () => {
      const { app, inRequest } = await startProtected(true, { providers: [Reports] });
      const client = await connect(name, 2);
      const bothBegun = gate();
      let begun = 0;
      const transactions = ['a', 'b'].map((mark) =>
        inRequest(() =>
          client.transaction(async (query) => {
            await query(insert(mark));
            if (++begun === 2) bothBegun.open();
            await bothBegun.promise;
            await app.get(Reports).quickly(() => client.query('select 1'));
          }),
        ).then(
          () => mark,
          (error: unknown) => error,
        ),
      );

      // The first timeout frees a connection, which may reach the other read in time.
      const outcomes = await Promise.all(transactions);
      expect(outcomes).toContainEqual(expect.any(TimeoutException));
      expect(await database.marks()).toEqual(outcomes.filter((each) => !(each instanceof TimeoutException)));
      await Promise.all([0, 1].map(() => client.transaction((query) => query('select 1'))));
    });

    it('keeps what the app has set on its only connection through a freeze', async () => {
      const { inRequest } = await startProtected({ frozenAfter: '200ms' });
      const [client, other] = [await connect(name, 1), database.client()];
      await Promise.all([client.query("select set_config('app.tenant', 'needle', false)"), other.connect()]);
      database.freeze();

      const read = watch(inRequest(() => client.query('select 1')));
      for (let cuts = 0; cuts < 2; cuts++) await failureOf(inRequest(() => other.query('select 1')));
      database.server.thaw();
      await until(() => read.state !== 'pending');

      const rows = await client.query("select current_setting('app.tenant', true) as tenant");
      expect(JSON.stringify(rows)).toContain('needle');
    });

    it('keeps its only slot when a connection is lost at BEGIN', async () => {
      await startProtected();
      const proxy = await database.proxy();
      const client = await connect(name, 1, proxy.port);
      proxy.cut('before', /begin|start transaction/i);

      await failureOf(client.transaction((query) => query(insert('lost'))));
      await client.transaction((query) => query(insert('a')));

      expect(await database.marks()).toEqual(['a']);
    });
  });

  it('fails the reads of every client on a frozen server, and lets their writes and transactions finish', async () => {
    const { actions, inRequest } = await startProtected({ frozenAfter: '200ms' });
    const names = Object.keys(PG_CLIENTS);
    const clients: PgClient[] = [];
    for (const name of names) clients.push(await connect(name, 3));
    await Promise.all(
      clients.flatMap((client) => [0, 1, 2].map(() => client.query('select 1 from pg_sleep(0.05)'))),
    );
    const frozen = gate();
    let begun = 0;
    const transactions = clients.map((client, at) =>
      inRequest(() =>
        client.transaction(async (query) => {
          await query(insert(`${names[at]} commit`));
          begun++;
          await frozen.promise;
        }),
      ),
    );
    await until(() => begun === clients.length);
    database.freeze();
    frozen.open();
    let sent = 0;
    const writes = clients.map((client, at) =>
      inRequest(() => {
        sent++;
        return client.query(insert(`${names[at]} write`));
      }),
    );
    const work = watch(Promise.all([...transactions, ...writes]));
    await until(() => sent === clients.length);
    await sleep(50);

    // The first read has a connection, and the others wait for one.
    const reads = clients.flatMap((client) =>
      [0, 1, 2].map(() => failureOf(inRequest(() => client.query('select 1')))),
    );
    const categories = (await Promise.all(reads)).map((error, at) => [
      names[Math.floor(at / 3)],
      classifyFully(error).category,
    ]);
    expect(categories).toEqual(names.flatMap((name) => [0, 1, 2].map(() => [name, 'timeout'])));
    expect(actions).toEqual(reads.map(() => 'cut'));
    expect(work.state).toBe('pending');

    database.server.thaw();
    await Promise.all([...transactions, ...writes]);
    expect(await database.marks()).toEqual(
      names.flatMap((name) => [`${name} commit`, `${name} write`]).toSorted(),
    );
    await Promise.all(clients.map((client) => client.query('select 1')));
  });

  it('gives every client the real error when the hold is over', async () => {
    const { actions } = await startProtected({ databaseHold: '300ms' });
    const clients: PgClient[] = [];
    for (const name of Object.keys(PG_CLIENTS)) clients.push(await connect(name, 1));
    await shutDown();

    const calls = clients.flatMap((client) => [0, 1].map(() => failureOf(client.query(insert('never')))));
    for (const error of await Promise.all(calls))
      expect(classify(error)).toMatchObject({ delivery: 'not-sent' });
    expect(actions).toContain('held');

    await database.server.startAgain();
    await Promise.all(clients.map((client) => client.query('select 1')));
    expect(await database.marks()).toEqual([]);
  });

  it.each(['pg', 'Knex', 'Sequelize'])(
    'fails the held callers of %s when its pool is closed',
    async (name) => {
      const { untilHeld } = await startProtected(LONG_HOLD);
      const client = await PG_CLIENTS[name]!(database.port, 1);
      await client.query('select 1');
      await shutDown();
      const calls = [0, 1].map(() => failureOf(client.query('select 1')));
      await untilHeld();

      await client.close();

      for (const error of await Promise.all(calls)) expect(classify(error).delivery).toBe('not-sent');
    },
  );

  it("gives Sequelize's callers its own class of error", async () => {
    await startProtected({ databaseHold: '100ms' });
    const sequelize = sequelizePool('postgres', database.port, 1);
    afterTest(() => sequelize.close());
    await sequelize.query('select 1');
    await shutDown();

    for (const error of await Promise.all([0, 1].map(() => failureOf(sequelize.query('select 1')))))
      expect(error).toBeInstanceOf(ConnectionRefusedError);
  });

  it.each(['pg', 'Drizzle', 'Prisma'])(
    "sends a lost read of %s again, which uses the pool's own query",
    async (name) => {
      const { actions } = await startProtected();
      const proxy = await database.proxy();
      const client = await connect(name, 1, proxy.port);
      proxy.cut('after', /needle/);

      expect(JSON.stringify(await client.query("select 'needle' as found"))).toContain('"found":"needle"');
      expect(actions).toEqual(['resent']);
    },
  );

  it("does not fail another caller of a batch of Prisma's when the first one times out", async () => {
    const { app } = await startProtected(true, { providers: [Reports] });
    await database.rows(
      'create table accounts (id int primary key, balance int); insert into accounts values (2, 100)',
    );
    const pool = database.pool({ max: 1 });
    const { account } = prismaOn(pool) as unknown as {
      account: { findUnique(query: object): Promise<unknown> };
    };
    const find = async (id: number): Promise<unknown> => account.findUnique({ where: { id } });
    await find(1);
    const taken = await pool.connect();

    const first = failureOf(app.get(Reports).quickly(() => find(1)));
    const second = find(2);
    expect(await first).toBeInstanceOf(TimeoutException);
    expect(pool.waitingCount).toBe(1);
    taken.release();

    expect(await second).toEqual({ id: 2, balance: 100 });
  });

  it('leaves no transaction open when Prisma gives up on one during a hold', async () => {
    await startProtected(LONG_HOLD);
    const pool = database.pool({ max: 1 });
    const prisma = prismaOn(pool);
    await prisma.$queryRawUnsafe('select 1');
    await shutDown();

    const late = prisma.$transaction((inner) => inner.$queryRawUnsafe(insert('never')), { maxWait: 100 });
    expect(await failureOf(late)).toMatchObject({ code: 'P2028' });
    await database.server.startAgain();
    await prisma.$queryRawUnsafe(insert('a'));

    expect(await database.marks()).toEqual(['a']);
  });
});
