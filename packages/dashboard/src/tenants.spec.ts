import { expect, it } from '@jest/globals';
import { DeadLetters, memoryJobs } from 'nestjs-breakwater/jobs';
import { ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { until } from '../../../libs/test-kit/src/fixtures.js';
import { Payments } from '../../../libs/test-kit/src/jobs-app.js';
import { ADAPTERS, startApp } from '../../../libs/test-kit/src/nest-app.js';
import { as, tenant } from '../../../libs/test-kit/src/tenants.js';
import { DashboardModule } from './index.js';

it.each(ADAPTERS)("finds every tenant's dead letter of a ticket and replays one, on %s", async (adapter) => {
  const { app, get } = await startApp(adapter, {
    imports: [
      DashboardModule.register({ guard: { canActivate: () => true }, actions: true }),
      ToolsModule.register(),
    ],
    providers: [Payments],
    resilience: { tenant, jobs: memoryJobs() },
    setUp: (starting) => starting.use((_request, _response, next) => as('the operator', next)),
  });
  const [payments, ranAs] = [app.get(Payments), []];
  payments.behave = () => Promise.reject(new TypeError('A bug'));
  for (const id of ['acme', 'globex', undefined])
    await as(id, () => app.get(ToolExecutor).submit('charge', 1, { ticket: 'invoice' }));
  await until(async () => (await app.get(DeadLetters).count()) === 3);
  let rows;
  await until(
    async () => (rows = (await get('/breakwater/data?search=invoice')).body.deadLetters.rows)?.length === 3,
  );

  payments.behave = () => ranAs.push(tenant.current());
  const { id } = (await app.get(DeadLetters).list()).find((letter) => letter.tenant === 'globex');
  await get(`/breakwater/act?action=replay&id=${id}`, {
    method: 'POST',
    headers: { 'x-breakwater-action': '1' },
  });
  await until(() => ranAs.length > 0);
  expect([rows.map((row) => row.id), ranAs]).toEqual([expect.arrayContaining([id, 'invoice']), ['globex']]);
});
