import { expect, it } from '@jest/globals';
import { Controller, Post } from '@nestjs/common';
import { Idempotent, ResilienceService, Retry } from 'nestjs-breakwater';
import { Bank } from '../../../../libs/test-kit/src/bank.js';
import { until } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { as, tenant } from '../../../../libs/test-kit/src/tenants.js';

describeWithPostgres('runOnce with tenants', () => {
  const bank = new Bank();
  const credit = () => bank.credit(tenant.current() ?? 'nobody');

  class Credits {
    @Retry({ idempotent: true, idempotencyKey: (key) => key }) async credit(_key) {
      return (await credit()).what;
    }

    @Retry({ idempotent: true }) async creditAll(ids) {
      for (const id of ids) await as(id, credit);
    }
  }

  async function start(options = {}) {
    const resilience = { store: bank.newStore(), tenant, ...options };
    const started = await startContext({ resilience, providers: [Credits] });
    bank.resilience = started.resilience;
    return started.app.get(Credits);
  }

  it('gives each tenant its own note under one key, and in one run', async () => {
    const credits = await start();
    for (const id of [undefined, 'acme', 'null', undefined, 'acme', 'null'])
      expect(await as(id, () => credits.credit('key'))).toBe(id ?? 'nobody');
    await credits.creditAll(['a', 'b']);
    expect(await bank.credits()).toEqual(['nobody', 'acme', 'null', 'a', 'b']);
  });

  it('finds a note from before the app had tenants, until it expires', async () => {
    const old = await start({ tenant: undefined });
    await as('acme', () => old.credit('key'));
    const credits = await start();
    for (const id of ['acme', undefined]) expect(await as(id, () => credits.credit('key'))).toBe('acme');
    await bank.age('31 days');
    for (const id of ['globex', 'acme']) await as(id, () => credits.credit('key'));
    expect(await bank.credits()).toEqual(['acme', 'globex', 'acme']);
  });

  it.each(ADAPTERS)('finds the note of a request that failed before then, on %s', async (adapter) => {
    let isBroken = true;
    @Controller()
    class Payments {
      @Post() @Idempotent({ scope: false }) @Retry({ idempotent: true }) async pay() {
        const { what } = await credit();
        if (isBroken) throw new TypeError('A bug after the commit');
        return what;
      }
    }
    async function payAt(options) {
      const { app, get } = await startApp(adapter, {
        controllers: [Payments],
        resilience: { store: bank.newStore(), ...options },
        setUp: (starting) => starting.use((_request, _response, next) => as('acme', next)),
      });
      bank.resilience = app.get(ResilienceService);
      return (await get('/', { method: 'POST', headers: { 'idempotency-key': 'k' } })).status;
    }
    expect(await payAt({})).toBe(500);
    await until(
      async () =>
        (await bank.rows(`select from breakwater.records where prefix = '${bank.prefix}'`)).length === 0,
    );
    isBroken = false;
    expect([await payAt({ tenant }), await bank.credits()]).toEqual([201, ['acme']]);
  });
});
