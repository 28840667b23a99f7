// What an operator asks of the page, in a real browser.
import { expect, it } from '@jest/globals';
import { Controller, Get, Query } from '@nestjs/common';
import {
  ApplicationException,
  Bulkhead,
  CircuitBreaker,
  currentCall,
  Fallback,
  ResilienceService,
} from 'nestjs-breakwater';
import { DashboardModule } from 'nestjs-breakwater/dashboard';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { freePort } from '../../../libs/servers/src/free-port.js';
import { acceptDialogs, describeWithChromium, useBrowser } from '../../../libs/test-kit/src/browser.js';
import { afterTest, hang, outage, refused, sleep, until } from '../../../libs/test-kit/src/fixtures.js';
import { startApp } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';

const plan = (input) => ({ steps: { pay: { tool: 'charge', input } } });

describeWithChromium('in Chromium', () => {
  const open = useBrowser();

  async function startShop(connection, settings = {}) {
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
      @Get('bug') bug() {
        throw new TypeError('x is not a function');
      }
      @Get('wait') async wait() {
        await sleep(300);
      }
      @Get('stock')
      @CircuitBreaker({
        name: 'a-dependency-with-quite-a-long-name',
      })
      @Bulkhead({ maxConcurrent: 'auto', max: 80 })
      async stock() {
        await fetch(world.deadUrl);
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
      @Tool('publish', { queue: { key: () => 'all', ordered: true } }) async publish() {
        throw new ApplicationException('DECLINED', 'Declined');
      }
      @Tool('charge') async charge(failure) {
        if (world.isMended) return world.work ?? currentCall().attempt;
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
      resilience: { jobs, ...settings },
    });
    const { page, sees } = await open(`${shop.url}/breakwater`);
    await sees('.card', 'payments');
    return { ...shop, world, page, sees, shop: shop.app.get(Shop), tools: shop.app.get(ToolExecutor) };
  }

  it('gives the root cause and the next probe, and filters failures by dependency', async () => {
    const { get, page, sees } = await startShop();
    for (const path of ['/pay', '/host?name=down', '/host?name=up']) await get(path);
    await sees('.card.bad', /payments.*connect ECONNREFUSED.*Next probe at \d\d:\d\d:\d\d/);
    await sees('.card.bad', /hosts.*circuit open for 1 key/);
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
    await sees('#failures', /remember failures since \d\d:\d\d:\d\d/);
    expect(await page.locator('#failures tr').count()).toBe(0);
  });

  it('says that it is paused while a word is selected, and still updates its headline and a hidden title', async () => {
    const { get, page, sees } = await startShop();
    await get('/bug');
    await page.locator('#failures code').click();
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
        characterData: true,
        subtree: true,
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
    const questions = acceptDialogs(page);
    await press('Force open');
    await sees('.card', /payments.*An operator forced it open at \d\d:\d\d:\d\d/);
    await sees('#summary', 'payments: forced open by an operator');
    await press('Reset');
    await sees('.card', /payments.*circuit closed/);
    expect(questions).toEqual(
      Array(2).fill(expect.stringContaining('only in the process that gets this request?')),
    );

    app.get(ResilienceService).breaker('payments').forceOpen();
    await sees('.card', /payments.*It was forced open/);
    expect(await page.textContent('#summary')).toBe('payments: forced open');
  });

  it('calls a dependency well as soon as its circuit is reset', async () => {
    const { get, page, sees } = await startShop();
    for (let count = 0; count < 10; count++) await get('/pay');
    await sees('.card.bad', /payments.*100%/);
    acceptDialogs(page);
    await page.getByRole('button', { name: 'Reset' }).click();
    await sees('.card', /payments.*circuit closed/);
    expect(await page.textContent('#summary')).toMatch(/^No dependency is failing/);
  });

  it('gives the cause of a dependency that fails with its circuit closed, and its present limit', async () => {
    const { get, page, sees } = await startShop();
    await get('/stock');
    await sees('.card.bad', /circuit closed.*connect ECONNREFUSED.*0 of 80 \(auto\)/);
    expect(await page.locator('.card.bad').textContent()).not.toContain('probe');
    await sees('#systems tr', /http 127.0.0.1:\d+11.*Shop.stock/);
  });

  it('says in its headline that requests are shed, and that a route answers 500 again and again', async () => {
    const { get, sees } = await startShop(undefined, { shedding: { maxInFlight: 10 } });
    const answers = await Promise.all(Array.from({ length: 100 }, () => get('/wait')));
    const shed = answers.filter(({ status }) => status === 503).length;
    expect(shed).toBeGreaterThan(20);
    await sees('#summary.bad', new RegExp(`^${shed} requests shed in 30 s$`));
    for (let count = 0; count < 5; count++) await get('/bug');
    await sees('#summary.bad', 'GET /bug answered 500, 5 times in 30 s');
  });

  it('loses none of 40 slow presses on a card whose figures change', async () => {
    const { get, page } = await startShop();
    const traffic = setInterval(() => get('/host?name=up').catch(() => undefined), 30);
    afterTest(() => clearInterval(traffic));
    await page.evaluate(() => Object.assign(window, { presses: 0, confirm: () => !++window.presses }));
    await page.locator('.card', { hasText: 'hosts' }).getByRole('button').hover();
    for (let press = 0; press < 40; press++) {
      await page.mouse.down();
      await sleep(120);
      await page.mouse.up();
    }
    expect(await page.evaluate(() => window.presses)).toBe(40);
  });

  it.each([
    'request_id=3f2a-9c1b',
    '"request_id":"3f2a-9c1b"',
    'WARN [Shop] GET /bug failed [request_id=3f2a-9c1b] after 2 ms',
    'X-Request-Id: 3f2a-9c1b',
    '3F2A-9C1B',
  ])('finds the id in %s, with a filter left on', async (pasted) => {
    const { get, page, sees } = await startShop();
    await get('/bug', { headers: { 'x-request-id': '3f2a-9c1b' } });
    await page.selectOption('#dependency', 'payments');
    await sees('#failures', 'None');
    await page.fill('#search', pasted);
    await sees('#failures tr', '3f2a-9c1b');
    expect(await page.locator('#failures tbody tr').count()).toBe(1);
  });

  it('finds an id after 25,000 more faults', async () => {
    const { app, get, page, sees } = await startShop();
    await get('/bug', { headers: { 'x-request-id': 'customer-7' } });
    const [resilience, error] = [app.get(ResilienceService), outage()];
    const fail = () => resilience.execute({ name: 'flood', timeout: '1m' }, () => Promise.reject(error));
    for (let count = 0; count < 25_000; count++) await fail().catch(() => undefined);
    await sees('#failures tr', 'flood');
    await page.fill('#search', 'customer-7');
    await sees('#failures tr', /customer-7.*x is not a function/);
    expect(await page.locator('#failures tbody tr').count()).toBe(1);
  });

  it.each([1_000, 1_280, 1_920])(
    'keeps each label on one line, and the figures in line, at %d px',
    async (width) => {
      const { get, page, sees } = await startShop();
      await page.setViewportSize({ width, height: 900 });
      await get('/stock');
      await sees('.card.bad', 'ECONNREFUSED');
      const cards = await page.$$eval('.card', (all) =>
        all.map((card) => ({
          overflows: [...card.querySelectorAll('dt, dd')].filter(
            (each) => each.scrollWidth > each.clientWidth,
          ).length,
          labelHeights: [...new Set([...card.querySelectorAll('dt')].map((each) => each.offsetHeight))],
          figureTops: [...card.querySelectorAll('dd')].map((each) =>
            Math.round(each.getBoundingClientRect().top - card.getBoundingClientRect().top),
          ),
        })),
      );
      expect(cards).toEqual(
        cards.map(() => ({ overflows: 0, labelHeights: [17], figureTops: cards[0].figureTops })),
      );
      expect(new Set(cards[0].figureTops).size).toBe(2);
    },
  );

  it('keeps the focus in a card that moves, and whose button goes', async () => {
    const { get, page, sees } = await startShop();
    const focused = () =>
      page.evaluate(() => [
        document.activeElement.closest('.card')?.ariaLabel,
        document.activeElement.tagName,
      ]);
    acceptDialogs(page);
    await page.locator('.card', { hasText: 'payments' }).getByRole('button').focus();
    await get('/pay');
    await sees('.card:first-child', 'payments');
    expect(await focused()).toEqual(['payments', 'BUTTON']);
    await page.keyboard.press('Enter');
    await sees('.card', 'An operator forced');
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await sees('.card.good', 'payments');
    expect(await focused()).toEqual(['payments', 'ARTICLE']);
  });

  describeWithRedis('with dead letters', () => {
    async function startWithLetters(count) {
      const shop = await startShop((await startRedis()).url);
      const tickets = Array.from({ length: count }, (_, index) => `${10_000_000 + index}-abcd`);
      for (const ticket of tickets) await shop.tools.submit('charge', 'no', { ticket });
      await shop.sees('#summary', new RegExp(`^${count} dead letters?$`));
      acceptDialogs(shop.page);
      const press = (ticket, name) =>
        shop.page.locator('#dead-letters tr', { hasText: ticket }).getByRole('button', { name }).click();
      return { ...shop, tickets, press };
    }

    it('follows a replayed job to its end', async () => {
      const { page, sees, world, press, tickets } = await startWithLetters(1);
      let finish;
      Object.assign(world, { isMended: true, work: new Promise((resolve) => (finish = resolve)) });
      await press(tickets[0], 'Replay');
      await sees('#jobs', /was replayed, and is now\s*running/);
      finish('done');
      await sees('#jobs', /was replayed, and is now\s*succeeded/);
      expect(await page.locator('#dead-letters tr').count()).toBe(0);
    });

    it('resolves a step in doubt with the result that the operator types, if that is JSON', async () => {
      const { page, sees, tools, get } = await startShop((await startRedis()).url);
      await tools.submit('charge', 'no', { ticket: 'declined' });
      await tools.submitPlan('order', 'doubt', { ticket: 'unsure' });
      await sees('#summary', /^2 dead letters$/);
      const [typed, messages] = [['ch_1', '{ "id": "ch_1" }'], []];
      page.on('dialog', (dialog) => {
        messages.push(dialog.message());
        void dialog.accept(dialog.type() === 'prompt' ? typed.shift() : undefined);
      });
      const headers = { 'x-breakwater-action': '1', 'content-type': 'application/json' };
      const statusFor = async (body) =>
        (await get('/breakwater/act?action=resolve&id=unsure', { method: 'POST', headers, body })).status;
      expect([await statusFor('{}'), await statusFor('{"diedAt":"2020-01-01T00:00:00.000Z"}')]).toEqual([
        400, 409,
      ]);

      // Only the letter in doubt has the button.
      const button = page.getByRole('button', { name: 'Resolve' });
      await button.click();
      await until(() => messages.at(-1)?.includes('not JSON'));
      await button.click();
      await sees('#jobs', /unsure\s*was resolved, and is now\s*succeeded/);
      expect((await tools.status('unsure')).result.steps.pay).toEqual({
        status: 'succeeded',
        result: { id: 'ch_1' },
      });
    });

    it('says why jobs wait, in total and for one ticket', async () => {
      const { page, sees, tools } = await startShop((await startRedis()).url);
      for (const ticket of ['first', 'second', 'third']) await tools.submit('publish', 1, { ticket });
      await tools.submit('charge', 'no', { ticket: 'later', delay: '1h' });
      await sees('#waiting tr', /A dead letter before them\s*2/);
      await sees('#waiting tr', /Their start.*1/);
      expect(await page.locator('#waiting tbody tr').count()).toBe(2);
      await page.fill('#search', 'second');
      await sees('#jobs', /second\s*waiting for a dead letter before it/);
      await page.fill('#search', 'later');
      await sees('#jobs', /later\s*waiting for its time, until \d/);
    });

    it('takes away a discarded letter whose ticket is selected, and says that it was discarded', async () => {
      const { page, sees, press, tickets } = await startWithLetters(2);
      await page.locator('#dead-letters code', { hasText: tickets[0] }).click();
      await press(tickets[0], 'Discard');
      await sees('#jobs', /10000000-abcd\s*discarded/);
      expect(await page.locator('#dead-letters tbody tr').allTextContents()).toEqual([
        expect.stringContaining(tickets[1]),
      ]);
    });

    it("finds a letter, and a queued job's state as it changes, by the ticket's first 8 characters", async () => {
      const { page, sees, tools } = await startWithLetters(2);
      await page.fill('#search', '10000001');
      await until(async () => (await page.locator('#dead-letters tbody tr').count()) === 1);
      await tools.submit('charge', 'wait', { ticket: 'cafe0123-4567' });
      await page.fill('#search', 'CAFE0123');
      await sees('#jobs', /cafe0123-4567\s*waiting for its next try, until \d/);
      expect(await page.textContent('#failures')).not.toContain('Not found');
      await tools.cancel('cafe0123-4567');
      await sees('#jobs', /cafe0123-4567\s*cancelled/);
    });

    it('turns back when the last page is discarded, and keeps the focus in view and in the table', async () => {
      const { page, sees } = await startWithLetters(41);
      for (const text of ['21 to 40 of 41', '41 to 41 of 41']) {
        await page.locator('#older').press('Enter');
        await sees('#page', text);
      }
      await page.getByRole('button', { name: 'Discard' }).press('Enter');
      await sees('#page', '21 to 40 of 40');
      expect(await page.evaluate(() => document.activeElement.id)).toBe('dead-letters');

      await page.setViewportSize({ width: 1_280, height: 400 });
      await page.getByRole('button', { name: 'Discard' }).last().focus();
      for (let step = 0; step < 39; step++) {
        await page.keyboard.press('Shift+Tab');
        const isInView = await page.evaluate(() => {
          const { left, top } = document.activeElement.getBoundingClientRect();
          return document.elementFromPoint(left + 10, top + 3) === document.activeElement;
        });
        expect([step, isInView]).toEqual([step, true]);
      }
    });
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
      const questions = acceptDialogs(page);
      await page.getByRole('button', { name: 'Replay' }).click();
      await until(async () => (await other.tools.status('oldest')).state === 'succeeded');
      expect(questions).toEqual([expect.stringContaining('would then happen twice')]);
    });
  });
});
