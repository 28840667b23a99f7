// Writes that stand though no COMMIT was answered, and transactions that an ORM begins by itself.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import mongoose from 'mongoose';
import mongoose8 from 'mongoose8';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { DataSource } from 'typeorm';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import { afterTest, refused } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithMongodb, startMongodb } from '../../../../libs/test-kit/src/mongodb.js';
import { prismaOn } from '../../../../libs/test-kit/src/prisma.js';
import { REPEATERS } from '../../../../libs/test-kit/src/repeaters.js';
import { loginTo } from '../../../../libs/test-kit/src/sql-clients.js';

const host = '127.0.0.1';
const ignore = () => undefined;
const startRetry = REPEATERS['a bare @Retry'];
const MARK = "insert into marks values ('order')";

async function startProxy(port) {
  const proxy = await CuttingProxy.start(port);
  afterTest(() => proxy.stop());
  return proxy;
}

/** PostgreSQL, made to commit at the RELEASE as CockroachDB does, and to accept TypeORM's setting for it. */
async function startCockroachStandIn(port) {
  // A RELEASE that fails leaves CockroachDB's transaction open and aborted, which a failed COMMIT alone would not.
  const commit = 'SET CONSTRAINTS ALL IMMEDIATE;END';
  const translate = (message) =>
    message
      .toString('latin1')
      .replace('RELEASE SAVEPOINT cockroach_restart', (release) => commit.padEnd(release.length))
      .replace('SET enable_experimental', 'SET enable.experimental');
  const server = createServer({ noDelay: true }, (client) => {
    const database = connect({ host, port, noDelay: true });
    for (const socket of [client, database])
      socket.on('error', ignore).on('close', () => [client.destroy(), database.destroy()]);
    client.on('data', (message) => database.write(translate(message), 'latin1'));
    database.pipe(client);
  });
  await once(server.listen(0, host), 'listening');
  afterTest(() => void server.close());
  return server.address().port;
}

describeWithDatabase('postgres', (database) => {
  describe("TypeORM's transaction for CockroachDB", () => {
    async function connectTypeorm() {
      const proxy = await startProxy(await startCockroachStandIn(database.port));
      const source = new DataSource({
        type: 'cockroachdb',
        driver: pg,
        url: `postgres://test@${host}:${proxy.port}/postgres`,
        maxTransactionRetries: 0,
        poolErrorHandler: ignore,
      });
      await source.initialize();
      afterTest(() => source.destroy());
      return { proxy, save: (sql = MARK) => source.transaction((manager) => manager.query(sql)) };
    }

    it.each([
      ['after', /RELEASE/, 1],
      ['before', /COMMIT/, 1],
      ['after', /insert/, 2],
    ])('commits once if it is cut %s %s', async (when, statement, runs) => {
      const [retry, { proxy, save }] = [await startRetry(), await connectTypeorm()];
      proxy.cut(when, statement);
      expect([await retry(save), await database.marks()]).toEqual([runs, ['order']]);
    });

    it('is retried if it only read', async () => {
      const [retry, { proxy, save }] = [await startRetry(), await connectTypeorm()];
      proxy.cut('after', /RELEASE/);
      expect(await retry(() => save('select from marks'))).toBe(2);
    });

    it('is retried if the RELEASE meets a serialization failure', async () => {
      await database.rows(`
        create sequence commits;
        create function conflict_once() returns trigger language plpgsql as
          $$ begin if nextval('commits') = 1 then raise sqlstate '40001'; end if; return null; end $$;
        create constraint trigger conflict after insert on marks initially deferred
          for each row execute function conflict_once()`);
      const [retry, { save }] = [await startRetry(), await connectTypeorm()];
      expect([await retry(save), await database.marks()]).toEqual([2, ['order']]);
    });
  });

  describe('Prisma', () => {
    beforeEach(() =>
      database.rows(`
        drop table if exists baskets, items; drop type if exists "BasketState";
        create type "BasketState" as enum ('open');
        create table baskets (id serial primary key, state "BasketState" not null default 'open');
        create table items (id serial primary key, "basketId" int not null)`),
    );
    const rows = () =>
      Promise.all(['baskets', 'items'].map(async (table) => (await database.rows(`table ${table}`)).length));

    function connectPrisma() {
      const pool = new pg.Pool(loginTo('postgres', database.proxy.port));
      pool.on('connect', (client) => client.on('error', ignore));
      const prisma = prismaOn(pool);
      afterTest(() => prisma.$disconnect());
      return prisma;
    }

    const nested = (prisma) => prisma.basket.create({ data: { items: { create: [{}] } } });
    const batch = (prisma) =>
      prisma.$transaction([
        prisma.basket.create({ data: {} }),
        prisma.item.create({ data: { basketId: 1 } }),
      ]);

    describe.each([
      ['a nested create', nested],
      ['a batch', batch],
    ])('%s', (_, write) => {
      it.each([
        [/BEGIN/, 2],
        [/INSERT INTO \S*baskets/, 2],
        [/INSERT INTO \S*items/, 2],
        [/COMMIT/, 1],
      ])('that is cut after %s is written once, in %i runs', async (statement, runs) => {
        const prisma = connectPrisma();
        const retry = await startRetry();
        database.proxy.cut('after', statement);
        expect([await retry(() => write(prisma)), await rows()]).toEqual([runs, [1, 1]]);
      });

      it('is written once for each of five calls at a time, whose COMMITs are all cut', async () => {
        const prisma = connectPrisma();
        const retry = await startRetry();
        const calls = [1, 2, 3, 4, 5];
        calls.forEach(() => database.proxy.cut('after', /COMMIT/));
        await Promise.all(calls.map(() => retry(() => write(prisma))));
        expect(await rows()).toEqual([5, 5]);
      });
    });

    it('a plain create, which has no transaction, is not retried', async () => {
      const prisma = connectPrisma();
      const retry = await startRetry();
      database.proxy.cut('after', /INSERT/);
      expect([await retry(() => prisma.basket.create({ data: {} })), await rows()]).toEqual([1, [1, 0]]);
    });
  });
});

describeWithDatabase('mariadb', (database) => {
  const LOG = 'insert into log values (1)';
  beforeEach(() => database.rows('create or replace table log (id int) engine = MyISAM'));
  const withoutCallback = ({ connection }) => once(connection.query('rollback'), 'end');

  async function outcomeOf(steps) {
    const retry = await startRetry();
    const connection = await mysql.createConnection({
      ...loginTo('mariadb', database.port),
      multipleStatements: true,
    });
    afterTest(() => connection.end());
    const runs = await retry(async () => {
      for (const step of steps) await (typeof step === 'string' ? connection.query(step) : step(connection));
      throw refused();
    });
    return { runs, rows: (await database.rows('select id from log')).length };
  }

  it.each([
    ['a ROLLBACK', ['begin', LOG, 'rollback']],
    ["the driver's rollback()", ['begin', MARK, LOG, (connection) => connection.rollback()]],
    ['a ROLLBACK with no callback', ['begin', LOG, withoutCallback]],
    ['a rollback to a savepoint', ['begin', 'savepoint a', LOG, 'rollback to a', 'rollback']],
    ['a ROLLBACK with autocommit off', ['set autocommit = 0', LOG, 'rollback']],
    ['a ROLLBACK in the same text', [`begin; ${LOG}; rollback`]],
  ])('a write to a MyISAM table, which outlasts %s, is made once', async (_, steps) => {
    expect(await outcomeOf(steps)).toEqual({ runs: 1, rows: 1 });
  });

  it('a rollback that undoes everything is retried, also after a warning and a read of MyISAM', async () => {
    const steps = ['begin', 'select id from log', 'insert ignore into accounts values (1, 0)', 'rollback'];
    expect(await outcomeOf(steps)).toEqual({ runs: 3, rows: 0 });
  });
});

describeWithMongodb('MongoDB', () => {
  let server;
  beforeAll(async () => void (server = await startMongodb()), 240_000);
  afterAll(() => server.stop());

  it.each([
    [6, mongoose8.mongo],
    [7, mongoose.mongo],
  ])('driver %i commits once if the answer is lost, and then no primary is found', async (version, mongo) => {
    const [retry, proxy, deadPort] = [await startRetry(), await startProxy(server.port), await freePort()];
    const url = server.url.replace(`:${server.port}`, `:${proxy.port}`);
    const client = new mongo.MongoClient(url, { monitorCommands: true, serverSelectionTimeoutMS: 1_500 });
    afterTest(() => client.close());
    const orders = await client.db().createCollection(`orders${version}`);
    proxy.cut('after', /commitTransaction/);
    client.once('commandFailed', () => (proxy.switchTo(deadPort), proxy.dropConnections()));

    const errors = [];
    const runs = await retry(async () => {
      const session = client.startSession();
      session.startTransaction();
      await orders.insertOne({}, { session });
      await session.commitTransaction().catch((error) => {
        errors.push(error.name);
        proxy.switchTo(server.port);
        throw error;
      });
    });
    expect([errors, runs, await orders.countDocuments()]).toEqual([['MongoServerSelectionError'], 1, 1]);
  });
});
