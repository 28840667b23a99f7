// What an operator asks of the page, in a real browser.
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { Controller, Get, Query } from '@nestjs/common';
import {
  ApplicationException,
  CircuitBreaker,
  currentCall,
  Fallback,
  ResilienceService,
} from 'nestjs-breakwater';
import { DashboardModule } from 'nestjs-breakwater/dashboard';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { chromium } from 'playwright-core';
import { freePort } from '../../../../libs/free-port/src/index.js';
import { afterTest, hang, outage, refused, until } from '../../../../libs/test-kit/src/fixtures.js';
import { startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWith, findProgram } from '../../../../libs/test-kit/src/programs.js';
import { describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';

const plan = (input) => ({ steps: { pay: { tool: 'charge', input } } });

describeWith('chromium', 'install it (Debian: apt-get install chromium)')('in Chromium', () => {
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: findProgram('chromium'), args: ['--disable-quic'] });
  });
  afterAll(() => browser.close());

  async function startShop(connection) {
    const world = { deadUrl: `http://127.0.0.1:${await freePort()}`, admits: true, isMended: false };
    @Controller()
    class Shop {
      constructor(readonly tools: ToolExecutor) {}
      @Get('pay')
      @CircuitBreaker({ name: 'payments', consecutiveFailures: 1, openFor: '1h' })
      async pay() {
        await fetch(world.deadUrl);
      }
      @Fallback({ value: [] })
      @CircuitBreaker({ name: 'payments', consecutiveFailures: 1, openFor: '1h' })
      async offers() {}
      @Get('host')
      @CircuitBreaker({ name: 'hosts', consecutiveFailures: 1, openFor: '1h', key: (host) => host })
      async host(@Query('name') name) {
        if (name === 'down') throw outage();
      }
      @Get('checkout') async checkout() {
        throw (await this.tools.run({ steps: { stock: { tool: 'reserve', compensate: 'release' } } })).steps
          .stock.error;
      }
      @Tool('reserve', { idempotent: true, timeout: 20 }) async reserve() {
        await hang();
      }
      @Tool('release', { idempotent: true, timeout: 20 }) async release() {
        await hang();
      }
      @Tool('charge') async charge(failure) {
        if (world.isMended) return currentCall().attempt;
        throw { doubt: outage(), wait: refused(), no: new ApplicationException('DECLINED', 'Declined') }[
          failure
        ];
      }
    }
    const guard = { canActivate: () => world.admits };
    const jobs = connection && bullJobs({ connection, prefix: 'test', retry: { delay: '1h' } });
    const shop = await startApp('express', {
      imports: [
        DashboardModule.register({ guard, actions: true }),
        ToolsModule.register({ plans: { order: plan } }),
      ],
      controllers: [Shop],
      resilience: { jobs },
    });
    const page = await browser.newPage();
    afterTest(() => page.close());
    await page.goto(`${shop.url}/breakwater`);
    const sees = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
    await sees('.card', 'payments');
    return { ...shop, world, page, sees, shop: shop.app.get(Shop), tools: shop.app.get(ToolExecutor) };
  }

  it('gives the root cause and the next probe, and filters failures by dependency', async () => {
    const { get, page, sees } = await startShop();
    for (const path of ['/pay', '/host?name=down', '/host?name=up']) await get(path);
    await sees('.card.bad', /payments.*connect ECONNREFUSED.*Next probe at \d\d:\d\d:\d\d/);
    await sees('.card.bad', /hosts.*1 of 2 circuits open/);
    await page.selectOption('#dependency', 'payments');
    await until(async () => (await page.locator('#failures tbody tr').count()) === 2);
    expect(await page.locator('#failures td:last-child').allTextContents()).toEqual(
      Array(2).fill(expect.stringMatching(/fetch failed, caused by .*ECONNREFUSED/)),
    );
  });

  it('finds a quoted id after a flood of refusals that a fallback answered, or says how far back it remembers', async () => {
    const { get, page, sees, shop } = await startShop();
    for (const id of ['first', 'customer-7']) await get('/pay', { headers: { 'x-request-id': id } });
    for (let call = 0; call < 6_000; call++) await shop.offers();
    await page.fill('#search', '"customer-7",');
    await sees('#failures tr', /customer-7.*503 CIRCUIT_OPEN/);
    await page.fill('#search', 'nobody');
    await sees('#failures', /remembers failures since \d\d:\d\d:\d\d/);
    expect(await page.locator('#failures tr').count()).toBe(0);
  });

  it('says that it is paused while a word is selected, and still updates its headline and a hidden title', async () => {
    const { get, page, sees } = await startShop();
    await page.locator('.card h3', { hasText: 'payments' }).dblclick();
    await page.evaluate(() => Object.defineProperty(document, 'hidden', { value: true }));
    await get('/pay');
    await sees('#summary', 'payments: circuit open');
    expect([await page.isVisible('#paused'), await page.title()]).toEqual([true, '⚠ payments: circuit open']);
  });

  it('blames the reservation that timed out, and not its compensation', async () => {
    const { get, page, sees, logs } = await startShop();
    await get('/checkout');
    await sees('#failures tr', '504 TIMEOUT');
    expect(await page.locator('#failures tbody tr').first().textContent()).toMatch(
      /Shop\.reserve did not finish/,
    );
    expect(logs.errors.map(([{ operation }]) => operation)).toEqual(['Shop.release', 'Shop.reserve']);
  });

  it('says how old its data is when the guard refuses or the server stops, in view and only once', async () => {
    const { app, page, sees, world } = await startShop();
    world.admits = false;
    await sees('#summary', /^Data from \d\d:\d\d:\d\d. Access is refused/);
    await app.close();
    await sees('#summary', /^Data from \d\d:\d\d:\d\d, retrying$/);
    await page.setViewportSize({ width: 380, height: 400 });
    await page.evaluate(() => {
      scrollTo(0, 10_000);
      new MutationObserver(() => (window.wasRewritten = true)).observe(document.getElementById('summary'), {
        childList: true,
      });
    });
    for (let poll = 0; poll < 2; poll++) await page.waitForEvent('requestfailed');
    expect((await page.locator('#summary').boundingBox()).y).toBeGreaterThanOrEqual(0);
    expect(await page.evaluate(() => [window.wasRewritten, scrollY > 0])).toEqual([undefined, true]);
  });

  it('forces and resets a circuit, after a confirmation', async () => {
    const { app, page, sees } = await startShop();
    const press = (name) =>
      page.locator('.card', { hasText: 'payments' }).getByRole('button', { name }).click();
    page.once('dialog', (dialog) => dialog.dismiss());
    await press('Force open');
    expect(app.get(ResilienceService).breaker('payments').state).toBe('closed');
    page.on('dialog', (dialog) => dialog.accept());
    await press('Force open');
    await sees('.card', /payments.*forced open/);
    await press('Reset');
    await sees('.card', /payments.*circuit closed/);
  });

  describeWithRedis('with two apps on one Redis', () => {
    it('counts, explains, pages, finds and replays the dead letters of both', async () => {
      const { url } = await startRedis();
      const [other, { page, sees, world }] = [await startShop(url), await startShop(url)];
      await other.tools.submitPlan('order', 'doubt', { ticket: 'oldest' });
      await until(async () => (await other.tools.status('oldest')).state === 'dead');
      for (const failure of [...Array(21).fill('no'), 'wait', 'wait'])
        await other.tools.submit('charge', failure);
      await sees('#summary.bad', '22 dead letters · 2 jobs in the queue');
      await sees('#dead-letters tr', /not done.*DECLINED.*waiting would not mend it. Mend the cause/);

      await page.click('#older');
      await sees('#dead-letters tr', /oldest.*order, step pay.*may have happened.*Ask the other system/);
      await page.fill('#search', 'oldest');
      await until(async () => (await page.locator('#dead-letters tbody tr').count()) === 1);
      world.isMended = other.world.isMended = true;
      const questions = [];
      page.on('dialog', (dialog) => questions.push(dialog.message()) && dialog.accept());
      await page.getByRole('button', { name: 'Replay' }).click();
      await until(async () => (await other.tools.status('oldest')).state === 'succeeded');
      expect(questions).toEqual([expect.stringContaining('would then happen twice')]);
    });
  });
});
