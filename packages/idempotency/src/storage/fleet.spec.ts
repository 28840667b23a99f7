// @Idempotent on a real Redis, between services, and on message handlers.
import { expect, it } from '@jest/globals';
import { Controller, Post } from '@nestjs/common';
import { ClientProxyFactory, MessagePattern, RpcException, Transport } from '@nestjs/microservices';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { lastValueFrom } from 'rxjs';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import {
  afterTest,
  failureOf,
  gate,
  sleep,
  startServer,
  until,
} from '../../../../libs/test-kit/src/fixtures.js';
import { startApp, startContext, startMicroservice } from '../../../../libs/test-kit/src/nest-app.js';
import { connect, describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import { createFetch } from '../../../http/src/index.js';
import { addErrorResponses } from '../../../integrations/src/swagger/index.js';
import { createPolicy, Idempotent } from '../../../module/src/index.js';
import { redisStore } from '../../../redis/src/index.js';

async function startPayments(redis, behave, idempotency, scope = false) {
  const alerts = [];
  @Controller()
  class Payments {
    @Post('charges') @Idempotent({ scope }) charge() {
      return behave();
    }
    @Post('plain') plain() {}
  }
  const client = connect(redis);
  const resilience = {
    store: redisStore(client, { prefix: 'pay' }),
    idempotency,
    errors: { onError: (report) => alerts.push(report) },
  };
  const started = await startApp('express', { controllers: [Payments], resilience });
  const charge = (key = 'k') =>
    started.get('/charges', { method: 'POST', headers: { 'idempotency-key': key } });
  return { ...started, client, alerts, charge };
}

describeWithRedis('with Redis', () => {
  it.each([
    ['loses the answer', 0, (proxy) => proxy.cut('after', /POST/)],
    ['is slower than its timeout', 1_500, () => undefined],
  ])("the manual's recipe charges once when the other service %s", async (_, delayMs, spoil) => {
    const bank = await startServer(() => ({ body: { id: 7 }, delayMs }));
    const { url } = await startPayments(await startRedis(), () =>
      fetch(bank.url, { method: 'POST' }).then((answer) => answer.json()),
    );
    const proxy = await CuttingProxy.start(Number(new URL(url).port));
    afterTest(() => proxy.stop());
    spoil(proxy);
    const payments = createFetch({ baseUrl: `http://127.0.0.1:${proxy.port}`, idempotencyKey: true });
    const policy = createPolicy({ retry: { maxAttempts: 5 }, idempotent: true, timeout: 1_000 });
    const answer = await policy.execute(() =>
      payments('/charges', { method: 'POST', body: 'order' }).then((each) => each.json()),
    );
    expect([answer, bank.calls]).toEqual([{ id: 7 }, 1]);
  });

  it('takes two round trips, one for a replay, and none on another route', async () => {
    const { client, charge, post } = await startPayments(await startRedis(), () => 'done');
    const [sent, sendCommand] = [[], client.sendCommand.bind(client)];
    const isHeartbeat = ({ args }) => args.some((arg) => String(arg).includes('{fleet}'));
    client.sendCommand = (command) => (isHeartbeat(command) || sent.push(command), sendCommand(command));
    const counts = [];
    for (const request of [charge, charge, () => post('/plain')])
      counts.push((await request(), await sleep(50), sent.splice(0).length));
    expect(counts).toEqual([2, 1, 0]);
  });

  it('renews its lease, and tells once of a request that lost it, and then keeps its late answer', async () => {
    const [redis, slow] = [await startRedis(), gate()];
    const first = await startPayments(redis, () => slow.promise, { lease: 600 });
    const second = await startPayments(redis, () => 'again');
    const key = 'k"\\ {x} %s';
    const charging = first.charge(key);
    await sleep(1_200);
    expect((await second.charge(key)).body.error.code).toBe('IDEMPOTENCY_KEY_IN_USE');
    first.client.disconnect();
    await until(async () => (await second.charge(key)).body.error.code === 'IDEMPOTENCY_OUTCOME_UNKNOWN');
    await first.client.connect();
    slow.open('done');
    expect((await charging).text).toBe('done');
    await until(async () => (await second.charge(key)).text === 'done');
    expect([second.alerts.length, await second.client.keys('*idempotency*')]).toEqual([
      1,
      [expect.stringMatching(/^pay:r1:idempotency:\{[\w-]+\}:[\w-]+$/)],
    ]);
  });

  it('answers 503 while the store is down, and leaves the key free', async () => {
    let runs = 0;
    const redis = await startRedis();
    const { charge } = await startPayments(redis, () => ++runs);
    redis.freeze();
    const { status } = await charge();
    redis.thaw();
    expect([status, runs, (await charge()).text]).toEqual([503, 0, '1']);
  });

  it('leaves a key free that was refused while Redis was a replica', async () => {
    let runs = 0;
    const redis = await startRedis();
    const [{ charge }, admin] = [await startPayments(redis, () => ++runs), connect(redis)];
    await admin.replicaof('127.0.0.1', await freePort());
    expect([(await charge()).status, runs]).toEqual([503, 0]);
    // The replica answers the first withdrawal, since that finds no record to delete.
    await sleep(1_200);
    await admin.replicaof('NO', 'ONE');
    await until(async () => (await charge()).text === '1');
  });

  it('gives the answer though it cannot be saved', async () => {
    const redis = await startRedis();
    const { charge } = await startPayments(redis, () => redis.kill().then(() => 'done'));
    expect((await charge()).text).toBe('done');
  });

  it('does not start on a Redis that forgets, unless it is told to', async () => {
    const redis = await startRedis('--appendonly', 'no');
    await expect(startPayments(redis, () => 1)).rejects.toThrow(
      /@Idempotent on Payments.charge: .*appendonly yes/,
    );
    expect((await (await startPayments(redis, () => 1, { volatile: true })).charge()).status).toBe(201);
  });

  const EVICTING = ['--maxmemory', '50mb', '--maxmemory-policy'];

  it('does not start on a Redis that evicts keys with an expiry', async () => {
    const redis = await startRedis(...EVICTING, 'noeviction');
    const admin = connect(redis);
    for (const policy of ['volatile-lru', 'volatile-lfu', 'volatile-ttl', 'volatile-random']) {
      await admin.config('SET', 'maxmemory-policy', policy);
      await expect(startPayments(redis, () => 1)).rejects.toThrow(`maxmemory-policy is ${policy}`);
    }
    await admin.config('SET', 'maxmemory', '0');
    expect((await (await startPayments(redis, () => 1)).charge()).status).toBe(201);
  });

  it('begins no work on a Redis that evicts, if that was silent at the start', async () => {
    let runs = 0;
    const redis = await startRedis(...EVICTING, 'volatile-lru');
    redis.freeze();
    const { charge, client, alerts } = await startPayments(redis, () => ++runs);
    redis.thaw();
    expect([(await charge()).status, runs, alerts[0].error.message]).toEqual([
      503,
      0,
      expect.stringContaining('volatile-lru'),
    ]);
    await client.config('SET', 'maxmemory-policy', 'noeviction');
    expect((await charge()).text).toBe('1');
  });

  it.each([
    ["a user's keys", () => 'ann'],
    ['shared keys', false],
  ])(
    'when Redis is full, begins no work under %s, and keeps the answer of work that had begun',
    async (_, scope) => {
      let runs = 0;
      const slow = gate();
      const { charge, client } = await startPayments(
        await startRedis(),
        () => (runs++, slow.promise),
        {},
        scope,
      );
      const begun = charge('begun');
      await until(() => runs === 1);
      await client.config('SET', 'maxmemory', '1');
      slow.open('done');
      await begun;
      expect([(await charge('new')).status, (await charge('begun')).text, runs]).toEqual([503, 'done', 1]);
      const [record] = await client.keys('*:idempotency:{*}:*');
      expect(Math.round((await client.pttl(record)) / 3_600_000)).toBe(24);
    },
  );

  it('shows the header and its statuses in Swagger', async () => {
    const { app } = await startPayments(await startRedis(), () => 1);
    const { paths } = addErrorResponses(SwaggerModule.createDocument(app, new DocumentBuilder().build()));
    const { parameters, responses } = paths['/charges'].post;
    expect([parameters, Object.keys(responses)]).toMatchObject([
      [{ name: 'Idempotency-Key', in: 'header' }],
      ['201', '400', '409', '422', '429', 'default'],
    ]);
    expect(paths['/plain'].post.parameters).toEqual([]);
  });
});

it.each([
  ['no store', {}, Post(), 'has no store for its records'],
  ['a method that is no handler', { volatile: true }, () => undefined, 'no HTTP route or message handler'],
])('does not start with %s', async (_, idempotency, route, message) => {
  @Controller()
  class Orders {
    @route @Idempotent() create() {}
  }
  await expect(startContext({ controllers: [Orders], resilience: { idempotency } })).rejects.toThrow(message);
});

it('runs a message handler once, and replays its value, its RpcException and its failure', async () => {
  const [port, bank] = [await freePort(), await startServer()];
  @Controller()
  class Payments {
    @MessagePattern('charge') @Idempotent({ key: ({ id }) => id }) async charge({ id }) {
      await fetch(bank.url, { method: 'POST' });
      if (id === 'declined') throw new RpcException({ reason: 'funds' });
      if (id === 'broken') await fetch('http://127.0.0.1:2');
      return { paid: id };
    }
    @MessagePattern('quote') @Idempotent({ key: ({ id }) => id, fingerprint: false }) quote({ name }) {
      return { name };
    }
    @MessagePattern('bare') @Idempotent() bare() {}
  }
  const transport = { transport: Transport.TCP, options: { host: '127.0.0.1', port } };
  const { logs } = await startMicroservice(transport, {
    controllers: [Payments],
    resilience: { idempotency: { volatile: true } },
  });
  const client = ClientProxyFactory.create(transport);
  afterTest(() => client.close());
  const twice = async (id) => {
    const send = () => lastValueFrom(client.send('charge', { id })).catch((error) => error);
    return [await send(), await sleep(100).then(send)];
  };
  expect([await twice('a'), await twice('declined'), await twice('broken'), bank.calls]).toMatchObject([
    [{ paid: 'a' }, { paid: 'a' }],
    [{ reason: 'funds' }, { reason: 'funds' }],
    [{ statusCode: 503 }, { statusCode: 503, headers: { 'x-should-retry': 'false' } }],
    3,
  ]);
  const quotes = [];
  for (const name of ['ann', 'bob', 'ann'])
    quotes.push(await lastValueFrom(client.send('quote', { id: 'q', name }), { defaultValue: undefined }));
  expect(quotes).toEqual([{ name: 'ann' }, undefined, { name: 'ann' }]);
  await failureOf(lastValueFrom(client.send('bare', {})));
  expect(JSON.stringify(logs.errors.at(-1))).toContain('no idempotency-key header');
});
