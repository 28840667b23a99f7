// Errors that read as if nothing was done, and that the real clients throw after a commit.
import { afterAll, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { Controller, Post } from '@nestjs/common';
import mongoose from 'mongoose';
import mongoose8 from 'mongoose8';
import pg from 'pg';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { afterTest, failureOf } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithMongodb, startMongodb } from '../../../../libs/test-kit/src/mongodb.js';
import { startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { prismaOn } from '../../../../libs/test-kit/src/prisma.js';
import { classify, Idempotent, Retry } from '../../../module/src/index.js';

/** A client sends one keyed request twice, to a handler that may also be retried. Gives what the first run threw. */
async function sendTwice(work) {
  const errors = [];
  @Controller()
  class Orders {
    @Post() @Idempotent({ scope: () => 'shop' }) @Retry() async create() {
      await work().catch((error) => {
        errors.push(error);
        throw error;
      });
    }
  }
  const { get } = await startApp('express', {
    controllers: [Orders],
    resilience: { idempotency: { volatile: true } },
  });
  const send = () => get('/', { method: 'POST', headers: { 'idempotency-key': 'order-1' } });
  await send();
  await send();
  return errors[0];
}

async function startProxy(port) {
  const proxy = await CuttingProxy.start(port);
  afterTest(() => proxy.stop());
  return proxy;
}

describeWithPostgres('Prisma', () => {
  let server;
  beforeAll(async () => void (server = await startPostgres()));
  afterAll(() => server.stop());
  beforeEach(() =>
    server.pool.query(`
      drop schema public cascade; create schema public;
      create type "BasketState" as enum ('open', 'newer');
      create table baskets (id serial primary key, state "BasketState" not null default 'open');
      create table items (id serial primary key, "basketId" int not null)`),
  );
  const rowsOf = async (table) => (await server.pool.query(`select from ${table}`)).rowCount;

  async function connect() {
    const proxy = await startProxy(server.port);
    const pool = new pg.Pool({ host: '127.0.0.1', port: proxy.port, user: 'test', database: 'postgres' });
    pool.on('connect', (client) => client.on('error', () => undefined));
    const prisma = prismaOn(pool);
    afterTest(() => prisma.$disconnect());
    return { prisma, proxy };
  }

  it.each([
    ['a nested create', (prisma) => prisma.basket.create({ data: { items: { create: [{}] } } })],
    ['a batch', (prisma) => prisma.$transaction([prisma.basket.create({ data: {} })])],
    ['a transaction', (prisma) => prisma.$transaction((each) => each.basket.create({ data: {} }))],
  ])('%s whose COMMIT is not answered is written once', async (_, write) => {
    const { prisma, proxy } = await connect();
    proxy.cut('after', /COMMIT/);
    const error = await sendTwice(() => write(prisma));
    expect([classify(error).delivery, await rowsOf('baskets')]).toEqual(['unknown', 1]);
  });

  it('a row that holds a value that the client does not know is written once', async () => {
    await server.pool.query("alter table baskets alter state set default 'newer'");
    const { prisma } = await connect();
    const error = await sendTwice(() => prisma.basket.create({ data: {} }));
    expect([error.code, classify(error).delivery, await rowsOf('baskets')]).toEqual(['P2023', 'unknown', 1]);
  });

  it('a value that the database refuses did nothing', async () => {
    const { prisma } = await connect();
    const error = await failureOf(prisma.item.create({ data: { basketId: 2 ** 40 } }));
    expect([error.code, classify(error).delivery, await rowsOf('items')]).toEqual(['P2020', 'rejected', 0]);
  });
});

describeWithMongodb('MongoDB', () => {
  let server;
  let direct;
  let collections = 0;
  beforeAll(async () => {
    server = await startMongodb();
    direct = await new mongoose.mongo.MongoClient(server.url).connect();
  }, 240_000);
  afterAll(async () => {
    await direct.close();
    await server.stop();
  });
  const failNext = (data, mode = { times: 1 }) =>
    direct.db('admin').command({ configureFailPoint: 'failCommand', mode, data });

  describe.each([
    [6, mongoose8.mongo],
    [7, mongoose.mongo],
  ])('driver %i', (_, { MongoClient }) => {
    async function connect() {
      const name = `orders${++collections}`;
      const arrived = await direct.db().createCollection(name);
      const proxy = await startProxy(server.port);
      const url = server.url.replace(`:${server.port}`, `:${proxy.port}`);
      const client = await new MongoClient(url).connect();
      afterTest(() => client.close());
      return { client, proxy, orders: client.db().collection(name), count: () => arrived.countDocuments() };
    }

    it.each([2, 13, 24])('a write whose write concern fails with code %i is made once', async (code) => {
      const { orders, count } = await connect();
      await failNext({ failCommands: ['insert'], writeConcernError: { code, errmsg: 'not confirmed' } });
      const error = await sendTwice(() => orders.insertOne({}));
      expect([classify(error).delivery, await count()]).toEqual(['unknown', 1]);
    });

    it.each([13, 24])(
      "a write is made once if its answer is lost, and the driver's repeat gets code %i",
      async (errorCode) => {
        const { orders, proxy, count } = await connect();
        await failNext({ failCommands: ['insert'], errorCode }, { skip: 1 });
        afterTest(() => failNext({}, 'off'));
        proxy.cut('after', /insert/);
        let runs = 0;
        const error = await sendTwice(() => ((runs += 1), orders.insertOne({})));
        expect([error.code, runs, await count()]).toEqual([errorCode, 1, 1]);
      },
    );

    it("a commit is made once if its answer is lost, and the driver's repeat is refused", async () => {
      const { client, orders, proxy, count } = await connect();
      await failNext({ failCommands: ['commitTransaction'], errorCode: 13 }, { skip: 1 });
      afterTest(() => failNext({}, 'off'));
      proxy.cut('after', /commitTransaction/);
      let runs = 0;
      const error = await sendTwice(async () => {
        runs += 1;
        const session = client.startSession();
        session.startTransaction();
        await orders.insertOne({}, { session });
        await session.commitTransaction().catch(() => session.abortTransaction());
      });
      expect([error.name, classify(error).delivery]).toEqual(['MongoTransactionError', 'unknown']);
      expect([runs, await count()]).toEqual([1, 1]);
    });
  });
});
