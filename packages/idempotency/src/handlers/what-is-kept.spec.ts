// Which failures free a key, and how long an answer lasts.
import { mkdtempSync, rmSync } from 'node:fs';
import { request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { Catch, Controller, NotFoundException, Post, Res, UseFilters, UseInterceptors } from '@nestjs/common';
import { FileInterceptor } from '@nestjs/platform-express';
import { map } from 'rxjs';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { describeWithRabbitmq, startRabbitmq } from '../../../../libs/test-kit/src/brokers.js';
import { consuming, rabbitmqSource } from '../../../../libs/test-kit/src/event-brokers.js';
import { afterTest, startServer, unseenWait, until } from '../../../../libs/test-kit/src/fixtures.js';
import { fromManual } from '../../../../libs/test-kit/src/manual.js';
import { ADAPTERS, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { connect, describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import {
  Consumer,
  IdempotencyRecords,
  Idempotent,
  ResilienceService,
  Retry,
} from '../../../module/src/index.js';
import { redisStore } from '../../../redis/src/index.js';

const VOLATILE = { idempotency: { volatile: true } };
const DAY_MS = 86_400_000;

const bug = () => undefined.total;
const notFound = () => Promise.reject(new NotFoundException());

/** Sends a request, and again for as long as its key is in use. */
async function settled(get, path, body = { id: 'k' }) {
  const headers = { 'idempotency-key': 'k', 'content-type': 'application/json' };
  let answer;
  await until(async () => {
    answer = await get(path, { method: 'POST', headers, body: JSON.stringify(body) });
    return answer.body?.error?.code !== 'IDEMPOTENCY_KEY_IN_USE';
  });
  return answer;
}

async function daysLeft(client) {
  const keys = await client.keys('*:idempotency:{*}:*');
  return Promise.all(keys.map(async (key) => Math.round((await client.pttl(key)) / DAY_MS)));
}

describe.each(ADAPTERS)('on %s', (adapter) => {
  let bank, chat, closedUrl, behave, runs;
  beforeEach(async () => {
    [bank, chat, runs] = [await startServer(), await startServer(), 0];
    closedUrl = `http://127.0.0.1:${await freePort()}`;
  });
  const call = (server, method) => fetch(server.url, { method }).then((answer) => answer.json());
  const [look, charge, tell] = [() => call(bank, 'GET'), () => call(bank, 'POST'), () => call(chat, 'POST')];
  const run = async (response) => (++runs === 1 ? behave(response) : 'done');
  const options = { scope: false };

  @Catch()
  class TellingFilter {
    async catch(_error, host) {
      await tell();
      host.switchToHttp().getResponse().status(503).send();
    }
  }
  @Controller()
  class Orders {
    @Post('orders') @Idempotent(options) order() {
      return run();
    }
    @Post('hook') @Idempotent({ key: ({ body }) => body.id }) hook(@Res({ passthrough: true }) response) {
      return run(response);
    }
    @Post('guarded-hook') @Idempotent({ key: ({ body }) => body.id }) @Retry() async guardedHook(
      @Res({ passthrough: true }) response,
    ) {
      return run(response);
    }
    @Post('mapped')
    @Idempotent(options)
    @UseInterceptors({ intercept: (_, next) => next.handle().pipe(map(bug)) })
    mapped() {
      return run();
    }
    @Post('filtered') @Idempotent(options) @UseFilters(TellingFilter) filtered() {
      return run();
    }
    @Post('retried') @Idempotent(options) @Retry({ maxAttempts: 1 }) async retried() {
      return run();
    }
  }
  const start = (errors) => startApp(adapter, { controllers: [Orders], resilience: { ...VOLATILE, errors } });

  it.each([
    ['frees', 'a bug', '/orders', bug, 500],
    ['frees', 'a bug after a read', '/retried', () => look().then(bug), 500],
    ['keeps', 'a bug after a write', '/orders', () => charge().then(bug), 500],
    [
      'keeps',
      'a bug beside a write',
      '/orders',
      () => Promise.all([charge(), Promise.resolve().then(bug)]),
      500,
    ],
    ['keeps', 'a bug after a wait that we cannot see', '/orders', () => unseenWait().then(bug), 500],
    ['keeps', 'a bug after the handler returned', '/mapped', look, 500],
    ['keeps', 'an unknown error', '/orders', () => Promise.reject(new Error('no')), 500],
    ['keeps', "a client's 404", '/orders', () => look().then(notFound), 404],
    ['frees', "a webhook's 404", '/hook', () => look().then(notFound), 404],
    [
      'frees',
      "a webhook's own status",
      '/hook',
      (response) => look().then(() => void response.status(409)),
      409,
    ],
    ['frees', "a webhook's own 400, before any I/O", '/hook', (response) => void response.status(400), 400],
    ['frees', "a webhook's own 500", '/hook', (response) => void response.status(500), 500],
    [
      'keeps',
      "a webhook's own status after a wait that we cannot see",
      '/hook',
      (response) => unseenWait().then(() => void response.status(400)),
      400,
    ],
    [
      'frees',
      "a guarded webhook's own status",
      '/guarded-hook',
      (response) => look().then(() => void response.status(404)),
      404,
    ],
    ['frees', "a guarded webhook's 404", '/guarded-hook', notFound, 404],
    ['frees', "a webhook's unknown error", '/hook', () => Promise.reject(new Error('no')), 500],
    ['keeps', "a webhook's 404 after a write", '/hook', () => charge().then(notFound), 404],
    [
      'keeps',
      "a webhook's own status after a write",
      '/hook',
      (response) => charge().then(() => void response.status(409)),
      409,
    ],
    [
      'keeps',
      "a webhook's result that cannot be sent",
      '/hook',
      () => look().then(() => ({ total: 1n })),
      500,
    ],
  ])('%s the key at %s', async (fate, _, path, fail, status) => {
    const { get } = await start();
    behave = fail;
    const statuses = [(await settled(get, path)).status, (await settled(get, path)).status];
    expect([statuses, runs]).toEqual(fate === 'frees' ? [[status, 201], 2] : [[status, status], 1]);
  });

  it.each([
    ['onError', '/orders'],
    ['a filter', '/filtered'],
    ['a listener', '/retried'],
  ])('does not take what %s sends for the work of the handler', async (sender, path) => {
    const { get, app } = await start(sender === 'onError' ? { onError: tell } : undefined);
    if (sender === 'a listener')
      app.get(ResilienceService).events$.subscribe(({ type }) => type === 'failure' && tell());
    behave = () => fetch(closedUrl, { method: 'POST' });
    expect((await settled(get, path)).status).toBe(503);
    await until(() => chat.calls === 1);
    expect([(await settled(get, path)).text, runs]).toEqual(['done', 2]);
  });
});

it.each(['memory', 'disk'])('frees the key of an upload to %s that is cut off', async (storage) => {
  let runs = 0;
  const dest = mkdtempSync(join(tmpdir(), 'uploads-'));
  afterTest(() => rmSync(dest, { recursive: true }));
  @Controller()
  class Files {
    @Post('files')
    @Idempotent({ scope: false })
    @UseInterceptors(FileInterceptor('file', storage === 'disk' ? { dest } : {}))
    add() {
      return ++runs;
    }
  }
  const { app, url, get } = await startApp('express', { controllers: [Files], resilience: VOLATILE });
  const state = async () =>
    (await app.get(IdempotencyRecords).find({ operation: 'Files.add', key: 'k' }))?.state;
  const headers = { 'idempotency-key': 'k', 'content-type': 'multipart/form-data; boundary=cut-here' };
  const half = `--cut-here\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n${'a'.repeat(100_000)}`;
  const first = request(`${url}/files`, { method: 'POST', headers }).on('error', () => undefined);
  first.write(half);
  await until(async () => (await state()) === 'running');
  first.destroy();
  await until(async () => (await state()) !== 'running');
  const { status, text } = await get('/files', {
    method: 'POST',
    headers,
    body: `${half}\r\n--cut-here--\r\n`,
  });
  expect([status, text]).toEqual([201, '1']);
});

describeWithPostgres('with PostgreSQL', () => {
  let postgres;
  beforeAll(async () => void (postgres = await startPostgres()));
  afterAll(() => postgres.stop());

  it('runs again after a bug in a transaction that rolled back', async () => {
    await postgres.pool.query('create table payments (id int)');
    let beforeCommit = bug;
    @Controller()
    class Payments {
      @Post('payments') @Idempotent({ scope: false }) async pay() {
        const client = await postgres.pool.connect();
        try {
          await client.query('begin');
          await client.query('insert into payments values (1)');
          beforeCommit();
          await client.query('commit');
        } catch (error) {
          await client.query('rollback');
          throw error;
        } finally {
          client.release();
        }
      }
    }
    const { get } = await startApp('express', { controllers: [Payments], resilience: VOLATILE });
    const statuses = [(await settled(get, '/payments')).status];
    beforeCommit = () => undefined;
    statuses.push((await settled(get, '/payments')).status, (await settled(get, '/payments')).status);
    expect([statuses, (await postgres.pool.query('select from payments')).rowCount]).toEqual([
      [500, 201, 201],
      1,
    ]);
  });

  describeWithRedis("the manual's webhook", () => {
    it.each(ADAPTERS)(
      'on %s, runs once the order is there, and then not again for a week',
      async (adapter) => {
        const { pool } = postgres;
        await pool.query(
          'drop table if exists orders; create table orders (id int, paid_cents int default 0)',
        );
        class Pool {}
        const controller = fromManual(
          'durable-work/duplicate-requests.md',
          'PaymentWebhooks',
          { pg: { Pool } },
          {
            SignatureGuard: { canActivate: () => true },
          },
        );
        const client = connect(await startRedis());
        const { get } = await startApp(adapter, {
          controllers: [controller],
          providers: [{ provide: Pool, useValue: pool }],
          resilience: { store: redisStore(client, { prefix: 'shop' }) },
        });
        const deliver = async (createdAt) => {
          const event = { id: 'evt_1', orderId: 7, cents: 500, createdAt };
          const { status, headers } = await settled(get, '/webhooks/payments', event);
          return [status, headers.get('idempotent-replayed')];
        };
        expect(await deliver(1)).toEqual([404, null]);
        await pool.query('insert into orders values (7)');
        expect([await deliver(1), await deliver(2)]).toEqual([
          [201, null],
          [201, 'true'],
        ]);
        expect([(await pool.query('select paid_cents from orders')).rows, await daysLeft(client)]).toEqual([
          [{ paid_cents: 500 }],
          [7],
        ]);
      },
    );
  });
});

describeWithRabbitmq('on RabbitMQ', () => {
  let broker;
  beforeAll(async () => void (broker = await startRabbitmq()));
  afterAll(() => broker.stop());

  it("under an event's id, forgets a 404, takes another body for a duplicate, and keeps that for a week", async () => {
    const [source, client, handled] = [await rabbitmqSource(broker.url), connect(await startRedis()), []];
    const handle = (data) => (data.isEarly ? notFound() : void handled.push(data));
    const store = redisStore(client, { prefix: 'shop' });
    await consuming(source, [[[Idempotent(), Consumer()], handle]], { store }, { prefetchCount: 1 });
    const send = (messageId, data) =>
      source.channel.sendToQueue(source.name, Buffer.from(JSON.stringify({ pattern: source.name, data })), {
        messageId,
      });
    send('a', { isEarly: true });
    await until(
      async () => (await source.deadLetters()).length === 1 && (await daysLeft(client)).length === 0,
    );
    send('a', { createdAt: 1 });
    send('a', { createdAt: 2 });
    send('b', { createdAt: 3 });
    await until(() => handled.length === 2);
    expect([handled, (await source.deadLetters()).length, await daysLeft(client)]).toEqual([
      [{ createdAt: 1 }, { createdAt: 3 }],
      1,
      [7, 7],
    ]);
  });
});
