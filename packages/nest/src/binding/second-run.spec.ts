// What a bare @Retry() must not run again, and lazy queries, on a real PostgreSQL and real responses.
import { once } from 'node:events';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { Body, Controller, Get, Inject, Post, Req, Res } from '@nestjs/common';
import { drizzle } from 'drizzle-orm/node-postgres';
import { pgTable, text } from 'drizzle-orm/pg-core';
import knex from 'knex';
import pg from 'pg';
import { DataSource, EntitySchema } from 'typeorm';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { afterTest, failureOf, sleep, unseenWait, until } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { prismaOn } from '../../../../libs/test-kit/src/prisma.js';
import {
  Bulkhead,
  CircuitBreaker,
  currentCall,
  Fallback,
  Retry,
  Timeout,
} from '../../../module/src/index.js';

const resilience = { defaults: { retry: { delay: 1 } } };
const refusedGet = async () => fetch(`http://127.0.0.1:${await closedPort}`);
const closedPort = freePort();

describe.each(ADAPTERS)('a service that writes pages to the response, on %s', (adapter) => {
  async function answerOf(handle, pagesBeforeFailure) {
    let runs = 0;
    class Pages {
      @Retry() async write(target) {
        runs += 1;
        const out = typeof target === 'function' ? target() : target;
        for (let page = 1; page <= pagesBeforeFailure; page++) (out.raw ?? out).write(`${page} `);
        await refusedGet();
      }
    }
    @Controller()
    class Exports {
      constructor(@Inject(Pages) readonly pages) {}
      @Get() async all(@Res() response) {
        await this.pages.write(handle(response)).catch(() => (response.raw ?? response).end('end'));
      }
    }
    const { get, logs } = await startApp(adapter, { controllers: [Exports], providers: [Pages], resilience });
    return [(await get('/')).text, runs, logs.warnings.join()];
  }

  it.each([
    ['that it was given', (response) => response, 'written to argument 1'],
    ['that it finds by itself', (response) => () => response, 'written to its response'],
  ])('%s sends no page twice', async (_, handle, warning) => {
    expect(await answerOf(handle, 2)).toEqual(['1 2 end', 1, expect.stringContaining(warning)]);
    expect(await answerOf(handle, 0)).toEqual(['end', 3, '']);
  });

  it('is retried although its caller has answered meanwhile, and has marked the request', async () => {
    let runs = 0;
    class Audit {
      @Retry() async note(request) {
        request.notes = ++runs;
        await refusedGet();
      }
    }
    @Controller()
    class Orders {
      constructor(@Inject(Audit) readonly audit) {}
      @Post() create(@Req() request) {
        this.audit.note(request).catch(() => undefined);
      }
    }
    await (await startApp(adapter, { controllers: [Orders], providers: [Audit], resilience })).post('/');
    await until(() => runs >= 3);
    expect(runs).toBe(3);
  });
});

describe.each(ADAPTERS)('a retried handler that sets cookies, on %s', (adapter) => {
  async function cookiesAfter(failures, cookiesOfRun) {
    let runs = 0;
    @Controller()
    class Visits {
      @Get() @Retry() async visit(@Res({ passthrough: true }) response) {
        const add = (response.append ?? response.header).bind(response);
        for (const cookie of cookiesOfRun(++runs)) add('set-cookie', cookie);
        if (runs <= failures) await refusedGet();
      }
    }
    const { get } = await startApp(adapter, { controllers: [Visits], resilience });
    const { status, headers } = await get('/');
    return [status, headers.getSetCookie()];
  }

  it.each([
    ['succeeds', 2, 200],
    ['fails', 3, 503],
  ])("sends only the last run's value if it %s", async (_, failures, status) => {
    const cookiesOfRun = (run) => [`visit=${run}; Path=/; Expires=${new Date(run * 1e12).toUTCString()}`];
    expect(await cookiesAfter(failures, cookiesOfRun)).toEqual([status, cookiesOfRun(3)]);
  });

  it('keeps a cookie that only the failed run set, and those of one name on other paths', async () => {
    const onPaths = ['id=1; Path=/a', 'id=1; Path=/b'];
    const cookiesOfRun = (run) => (run === 1 ? ['first=1', ...onPaths] : onPaths);
    expect(await cookiesAfter(1, cookiesOfRun)).toEqual([200, ['first=1', ...onPaths]]);
  });
});

describeWithPostgres('on PostgreSQL', () => {
  let server;
  beforeAll(async () => {
    server = await startPostgres();
    await server.pool.query(`
      create table marks (name text primary key);
      create table notes (body text);
      create function conflict() returns int language plpgsql as 'begin raise sqlstate ''40001''; end'`);
  });
  afterAll(() => server.stop());
  beforeEach(() => server.pool.query('truncate marks, notes'));
  const column = async (sql) => (await server.pool.query({ text: sql, rowMode: 'array' })).rows.flat();
  const marks = () => column('select name from marks order by name');
  const notes = () => column('select body from notes');

  async function connect() {
    const proxy = await CuttingProxy.start(server.port);
    afterTest(() => proxy.stop());
    const pool = new pg.Pool({ host: '127.0.0.1', port: proxy.port, user: 'test', database: 'postgres' });
    pool.on('connect', (client) => client.on('error', () => undefined)).on('error', () => undefined);
    return { pool, proxy };
  }

  it.each([
    ['its argument fails', (body) => body, 503, []],
    ['a copy stores the right row', (body) => ({ ...body }), 201, ['hello']],
  ])('a method that deletes a field of %s', async (_, take, status, stored) => {
    const { pool, proxy } = await connect();
    afterTest(() => pool.end());
    @Controller()
    class Notes {
      @Post() @Retry() async create(@Body() given) {
        const note = take(given);
        const { body } = note;
        delete note.body;
        await pool.query('select 42');
        await pool.query('insert into notes values ($1)', [body]);
      }
    }
    const { post } = await startApp('express', { controllers: [Notes], resilience });
    proxy.cut('before', /select 42/);
    expect([(await post('/', { body: 'hello' })).status, await notes()]).toEqual([status, stored]);
  });

  it('a TypeORM entity and its manager are retried as arguments', async () => {
    class Mark {}
    const { proxy } = await connect();
    const entities = [
      new EntitySchema({
        name: 'Mark',
        target: Mark,
        tableName: 'marks',
        columns: { name: { type: 'text', primary: true } },
      }),
    ];
    const source = new DataSource({
      type: 'postgres',
      driver: pg,
      host: '127.0.0.1',
      port: proxy.port,
      username: 'test',
      database: 'postgres',
      entities,
    });
    class Marks {
      @Retry() async save(manager, mark) {
        await manager.getRepository(Mark).save(mark);
      }
    }
    const { app } = await startContext({ providers: [Marks], resilience });
    await source.initialize();
    afterTest(() => source.destroy());
    proxy.cut('before', /FROM "marks"/);
    await app.get(Marks).save(source.manager, Object.assign(new Mark(), { name: 'a' }));
    expect(await marks()).toEqual(['a']);
  });

  describe('a GET handler', () => {
    const insert = () => server.pool.query("insert into notes values ('seen')");
    it.each([
      ['that inserts runs once', {}, insert, 1, 1],
      ['that inserts after an unseen call runs once', {}, (other) => other.wait().then(insert), 1, 1],
      [
        'that inserts in a late branch runs once',
        {},
        () => Promise.all([refusedGet(), sleep(200).then(insert)]),
        1,
        1,
      ],
      ['that inserts and is declared idempotent is retried', { idempotent: true }, insert, 3, 3],
      ['that only waits for something unseen is retried', {}, unseenWait, 3, 0],
      ['that only makes an unseen call is retried', {}, (other) => other.wait(), 3, 0],
    ])('%s', async (_, options, step, runs, rows) => {
      let count = 0;
      class Other {
        @CircuitBreaker() async wait() {
          await unseenWait();
        }
      }
      @Controller()
      class Links {
        constructor(@Inject(Other) readonly other) {}
        @Get() @Retry(options) async confirm() {
          count += 1;
          await step(this.other);
          await refusedGet();
        }
      }
      await (await startApp('express', { controllers: [Links], providers: [Other], resilience })).get('/');
      expect([count, (await notes()).length]).toEqual([runs, rows]);
    });
  });

  it.each([
    [
      'goes on to insert runs once',
      () => sleep(300).then(() => server.pool.query("insert into notes values ('late')")),
      1,
      ['late'],
    ],
    ['never ends runs once', () => new Promise(() => undefined), 1, []],
    ['stops at its signal is retried', () => once(currentCall().signal, 'abort'), 3, []],
  ])('a GET handler that is cut off and %s', async (_, step, runs, rows) => {
    let count = 0;
    @Controller()
    class Links {
      @Get() @Retry() @Timeout({ attempt: 50, total: '20s' }) async confirm() {
        count += 1;
        await step();
      }
    }
    await (await startApp('express', { controllers: [Links], resilience })).get('/');
    await until(async () => (await notes()).length >= rows.length);
    expect([count, await notes()]).toEqual([runs, rows]);
  });

  describe('a lazy query', () => {
    async function start(...decorators) {
      const { pool, proxy } = await connect();
      const prisma = prismaOn(pool);
      afterTest(() => prisma.$disconnect());
      const table = pgTable('marks', { name: text('name') });
      class Marks {
        runs = 0;
        add(name) {
          return prisma.mark.create({ data: { name } });
        }
        @Retry() count() {
          return prisma.mark.count();
        }
        @Retry() insert(name) {
          return drizzle(pool).insert(table).values({ name });
        }
        @Retry() async addBoth() {
          const conflict = ++this.runs === 1 ? [prisma.$executeRawUnsafe('select conflict()')] : [];
          await prisma.$transaction([this.add('a'), this.add('b'), ...conflict]);
        }
      }
      const descriptor = Object.getOwnPropertyDescriptor(Marks.prototype, 'add');
      Object.defineProperty(
        Marks.prototype,
        'add',
        Reflect.decorate(decorators, Marks.prototype, 'add', descriptor),
      );
      const { app, logs, resilience: service } = await startContext({ providers: [Marks], resilience });
      return { prisma, proxy, logs, service, subject: app.get(Marks) };
    }

    it.each([
      ['Retry', () => [Retry()]],
      ['a full Bulkhead', () => [Bulkhead({ maxConcurrent: 1, maxQueue: 5 })]],
      ['a Bulkhead that refuses', () => [Bulkhead({ maxConcurrent: 1 })]],
      [
        'Fallback, CircuitBreaker and Timeout',
        () => [Fallback({ value: 0, when: () => true }), CircuitBreaker(), Timeout('9s')],
      ],
    ])('under %s is whole in a batch', async (_, decorators) => {
      const { prisma, subject, logs } = await start(...decorators());
      const batch = (...names) => prisma.$transaction(names.map((name) => subject.add(name)));
      expect(await batch('a', 'b')).toEqual([{ name: 'a' }, { name: 'b' }]);
      expect(await failureOf(batch('c', 'a', 'd'))).toMatchObject({ code: 'P2002' });
      expect([await subject.add('e'), await marks(), logs.errors, logs.warnings]).toEqual([
        { name: 'e' },
        ['a', 'b', 'e'],
        [],
        [],
      ]);
    });

    it('runs only when it is awaited or batched, however late, and once', async () => {
      const { prisma, subject } = await start(Retry());
      const [batched, awaited, , inserted] = [
        subject.add('a'),
        subject.add('b'),
        subject.add('never'),
        subject.insert('c'),
      ];
      expect(await subject.count()).toBe(0);
      await prisma.$transaction([batched]);
      await Promise.all([awaited, awaited, inserted]);
      expect(await marks()).toEqual(['a', 'b', 'c']);
    });

    it('is retried when it is awaited, and with the method that runs its batch', async () => {
      const { proxy, subject } = await start(Retry());
      proxy.cut('before', /COUNT/);
      expect(await subject.count()).toBe(0);
      await subject.addBoth();
      expect([subject.runs, await marks()]).toEqual([2, ['a', 'b']]);
    });

    it('of Knex can be refined, and never runs without its filter', async () => {
      const db = knex({
        client: 'pg',
        connection: { host: '127.0.0.1', port: server.port, user: 'test', database: 'postgres' },
      });
      afterTest(() => db.destroy());
      class Marks {
        @Retry() remove() {
          return db('marks').del();
        }
      }
      const subject = (await startContext({ providers: [Marks], resilience })).app.get(Marks);
      await server.pool.query("insert into marks values ('a'), ('b'), ('c')");
      void subject.remove();
      await subject.remove().where({ name: 'a' });
      const query = subject.remove();
      void query.where({ name: 'b' });
      expect([await query, await marks()]).toEqual([1, ['c']]);
      expect(await subject.remove()).toBe(1);
    });

    it('that was refused leaves its batch unwritten', async () => {
      const { prisma, subject, service } = await start(
        Fallback({ value: 0 }),
        CircuitBreaker({ name: 'db' }),
      );
      service.breaker('db').forceOpen();
      const queries = [prisma.mark.create({ data: { name: 'a' } }), subject.add('b')];
      await unseenWait();
      const error = await failureOf((async () => prisma.$transaction(queries))());
      expect([error.message, await subject.count()]).toEqual([
        expect.stringContaining('Marks.add has no query'),
        0,
      ]);
    });
  });
});
