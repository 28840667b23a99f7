import { readFileSync } from 'node:fs';
import { expect, it } from '@jest/globals';
import { rehearse } from 'nestjs-breakwater/testing';
import { register } from 'prom-client';
import { afterTest, until } from '../../../libs/test-kit/src/fixtures.js';
import { startApp, startContext } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { Dependencies } from './demo/dependencies.js';
import { ShopModule } from './shop.module.js';

const ORDER = { sku: 'kettle', quantity: 1, card: 'good' };
const KEYED_ORDER = {
  method: 'POST',
  headers: { 'content-type': 'application/json', 'idempotency-key': 'basket-1' },
  body: JSON.stringify(ORDER),
};

async function openShop(env = {}, { worker = true } = {}) {
  Object.assign(process.env, env);
  afterTest(() => Object.keys(env).forEach((name) => delete process.env[name]));
  register.clear();
  const shop = await startApp('express', {
    resilience: false,
    imports: [ShopModule.register({ sheds: false, worker })],
  });
  return { ...shop, dependencies: shop.app.get(Dependencies) };
}

it('has no audit findings', async () => {
  const { findings, operations } = (
    await startContext({ resilience: false, imports: [ShopModule.register({ sheds: true })] })
  ).resilience.audit();
  expect([findings, operations.length]).toEqual([[], 6]);
});

it('charges once for a checkout that arrives twice', async () => {
  const { get, dependencies } = await openShop();
  const checkOut = () => get('/checkout', KEYED_ORDER);
  const [first, second] = [await checkOut(), await checkOut()];
  expect([first.status, second.status, second.body, dependencies.payments.calls]).toEqual([
    201,
    201,
    first.body,
    1,
  ]);
});

async function startDatabase() {
  const postgres = await startPostgres();
  afterTest(() => postgres.stop());
  return { postgres, DATABASE_URL: `postgres://test@127.0.0.1:${postgres.port}/postgres` };
}

async function expectOrderCommittedWithJob(REDIS_URL) {
  const { postgres, DATABASE_URL } = await startDatabase();
  const { get, post, dependencies } = await openShop({ REDIS_URL, DATABASE_URL });
  await dependencies.payments.stop();
  const { ticket } = (await post('/checkout', ORDER)).body;
  await dependencies.payments.listen();

  await until(async () => (await get(`/checkout/${ticket}`)).body.status === 'paid');
  expect((await postgres.pool.query('select ticket from waiting_orders')).rows).toEqual([{ ticket }]);
  expect(dependencies.payments.calls).toBe(1);
}

describeWithPostgres('with a database', () => {
  it('commits a waiting order with its job', () => expectOrderCommittedWithJob(''));

  it('keeps a waiting order and its key there, for the next instance', async () => {
    const env = { REDIS_URL: '', DATABASE_URL: (await startDatabase()).DATABASE_URL };
    const first = await openShop(env, { worker: false });
    await first.dependencies.payments.stop();
    const queued = await first.get('/checkout', KEYED_ORDER);
    await first.app.close();

    const { get, dependencies } = await openShop(env);
    expect(await get('/checkout', KEYED_ORDER)).toMatchObject({ status: 202, body: queued.body });
    await until(async () => (await get(`/checkout/${queued.body.ticket}`)).body.status === 'paid');
    expect(dependencies.payments.calls).toBe(1);
  });

  describeWithRedis('and Redis', () => {
    it('commits a waiting order with its job', async () =>
      expectOrderCommittedWithJob((await startRedis()).url));
  });
});

it('survives each failure of each step of its checkout', async () => {
  const { app, post } = await openShop({});
  // A reservation is a PUT under the order's id, so twice is once.
  const accept = [{ rule: 'repeated', step: 'PUT /reservations' }];
  const report = await rehearse(app, () => post('/checkout', ORDER), { accept });
  expect([report.findings, report.rows.length]).toEqual([[], 9]);
  // The README shows this report, less the addresses and places.
  const cellsOf = (markdown) => markdown.replaceAll(/ \(http [^)]*\)( at \S+)?|[ \\]|-{3,}/g, '');
  expect(cellsOf(readFileSync('README.md', 'utf8'))).toContain(cellsOf(report.toMarkdown()));
});
