// What the page says after an outage, and of an operator's actions, in a real browser and on each store.
import { expect, it, jest } from '@jest/globals';
import { Controller, Get, Param } from '@nestjs/common';
import { ApplicationException, CircuitBreaker, Fallback, ResilienceService } from 'nestjs-breakwater';
import { DashboardModule } from 'nestjs-breakwater/dashboard';
import { DeadLetters } from 'nestjs-breakwater/jobs';
import { postgresStore } from 'nestjs-breakwater/postgres';
import { redisStore } from 'nestjs-breakwater/redis';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { acceptDialogs, describeWithChromium, useBrowser } from '../../../libs/test-kit/src/browser.js';
import { afterTest, outage, refused, startServer, until } from '../../../libs/test-kit/src/fixtures.js';
import { jobsAt } from '../../../libs/test-kit/src/jobs-app.js';
import { startApp } from '../../../libs/test-kit/src/nest-app.js';
import { describeOnEachQueue, startQueue } from '../../../libs/test-kit/src/queues.js';
import { connect } from '../../../libs/test-kit/src/redis.js';

const MARKUP = '<img src=x> it`s [a](b) # @all';

const order = () => ({
  steps: { stock: { tool: 'reserve', compensate: 'release' }, pay: { tool: 'charge', needs: ['stock'] } },
});
const fail = (error) => () => Promise.reject(error);
const declined = fail(new ApplicationException('DECLINED', 'Declined'));
const withId = (id) => ({ headers: { 'x-request-id': id } });

/** Moves the app's clock on. Timers stay real. */
function passMinutes(minutes) {
  const realNow = Date.now;
  const spy = jest.spyOn(Date, 'now').mockImplementation(() => realNow() + minutes * 60_000);
  afterTest(() => spy.mockRestore());
}

describeWithChromium('in Chromium', () => {
  const open = useBrowser();

  async function startShop() {
    const [server, api] = [await startQueue(), await startServer()];
    const world = { charge: () => 'paid', stock: () => 1, charges: 0 };
    @Controller()
    class Shop {
      constructor(readonly tools: ToolExecutor) {}
      @Get('pay') @CircuitBreaker({ name: 'payments' }) async pay() {
        return world.charge();
      }
      @Get('stock') @CircuitBreaker({ name: 'inventory' }) async stock() {
        return world.stock();
      }
      @Get('offers') @Fallback({ value: [] }) @CircuitBreaker({ name: 'inventory' }) async offers() {
        return world.stock();
      }
      @Get('rates') async rates() {
        return (await fetch(api.url)).json();
      }
      @Get('checkout') async checkout() {
        return (await this.tools.run(order())).status;
      }
      @Get('queue/:ticket') queue(@Param('ticket') ticket) {
        return this.tools.submit('charge', undefined, { ticket });
      }
      @Tool('reserve') async reserve() {}
      @Tool('release') async release() {
        return this.stock();
      }
      // With its circuit closed, each job waits for the queue's own delay.
      @Tool('charge', { circuitBreaker: { minimumCalls: 100, consecutiveFailures: 100 } }) async charge() {
        world.charges++;
        return world.charge();
      }
    }
    const store = server.url.startsWith('postgres:')
      ? postgresStore({ connection: server.url, prefix: 'test' })
      : redisStore(connect(server), { prefix: 'test' });
    const shop = await startApp('express', {
      imports: [
        DashboardModule.register({ guard: { canActivate: () => true }, actions: true }),
        ToolsModule.register({ plans: { order } }),
      ],
      controllers: [Shop],
      resilience: {
        store,
        jobs: jobsAt(server.url, { retry: { delay: '1h' } }),
      },
    });
    afterTest(() => server.thaw());
    const { page, sees } = await open(`${shop.url}/breakwater?token=secret`);
    acceptDialogs(page);
    await sees('.card', 'payments');
    const [tools, letters] = [shop.app.get(ToolExecutor), shop.app.get(DeadLetters)];
    const press = (ticket, name) =>
      page.locator('#dead-letters tr', { hasText: ticket }).getByRole('button', { name }).click();
    /** Leaves each ticket as a dead letter that is in doubt. */
    async function kill(...tickets) {
      world.charge = fail(outage());
      for (const ticket of tickets) await tools.submit('charge', undefined, { ticket });
      for (const ticket of tickets) await sees('#dead-letters tr', ticket);
      Object.assign(world, { charge: () => 'paid', charges: 0 });
    }
    return { ...shop, server, world, page, sees, tools, letters, press, kill };
  }

  describeOnEachQueue('the page', () => {
    it('shows two outages that ended three minutes ago, their 147 failed requests, and a reservation that is still held', async () => {
      const { app, get, page, sees, world, url } = await startShop();
      await sees('#incidents', 'None in the last 24 hours');
      Object.assign(world, { charge: declined, stock: fail(refused()) });
      await get('/checkout', withId('held-1'));
      world.charge = fail(Object.assign(refused(), { message: MARKUP }));
      const paths = [...Array(100).fill('/pay'), ...Array(47).fill('/stock'), ...Array(5).fill('/offers')];
      const statuses = [];
      for (const path of paths) statuses.push((await get(path)).status);
      expect(statuses.filter((status) => status >= 500)).toHaveLength(147);
      await sees('.incident.bad', /payments\s*ongoing/);

      for (const name of ['payments', 'inventory']) app.get(ResilienceService).breaker(name).reset();
      passMinutes(3);
      await sees('#summary.warn', 'No dependency is failing · 2 outages in the last hour cost 147 requests');
      await sees('#summary', 'left to mend: 1 failed compensation');
      await sees('.incident.idle', /payments\s*over.*Got a 5xx\s*100/s);
      await sees(
        '.incident.warn',
        /inventory.*Got a 5xx\s*47.*Saved\s*5 by a fallback.*not undone.*step stock/s,
      );
      expect(await page.locator('#timeline i').count()).toBe(2);
      expect(await page.locator('#incidents img').count()).toBe(0);

      await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
      const incident = (name) => page.getByRole('article', { name: `Outage of ${name}` });
      await incident('inventory').getByRole('button').click();
      await sees('.copy', 'Copied');
      const markdown = await page.evaluate(() => navigator.clipboard.readText());
      expect(markdown).toMatch(/^## Outage of `inventory`\n.*got a 5xx:\*\* 47\n/s);
      expect(markdown).toContain(
        `step \`stock\`, request \`held-1\` ([open](<${url}/breakwater?search=held-1>))`,
      );

      await page.evaluate(() => Object.defineProperty(navigator, 'clipboard', { value: undefined }));
      await incident('payments').getByRole('button').click();
      expect(await incident('payments').locator('textarea').inputValue()).toContain(
        `\n- **Cause:** \`\` Error: ${MARKUP} \`\`\n`,
      );

      await page.getByRole('link', { name: 'request held-1' }).click();
      await sees('#failures tr', /held-1.*Shop\.release/);
      expect(await page.inputValue('#search')).toBe('held-1');
    });

    it('shows 46 waiting orders until they are done, and finds one by its link or its request id, also after a reload', async () => {
      const { get, page, sees, world, tools } = await startShop();
      world.charge = fail(refused());
      const tickets = Array.from({ length: 46 }, (_, index) => `order-${100 + index}`);
      for (const ticket of tickets) await get(`/queue/${ticket}`, withId(`Req-${ticket}`));
      for (const ticket of tickets) await until(async () => (await tools.status(ticket)).state === 'waiting');
      passMinutes(3);
      await sees('#summary.warn', 'left to mend: 46 waiting jobs');
      await sees('#backlog', '46 jobs in the queue');

      await page.getByRole('link', { name: 'ticket order-100' }).click();
      await sees('#jobs', /order-100\s*waiting for its next try/);
      await page.fill('#search', 'Please quote your request id: req-order-145.');
      const seesTheOrder = async () => {
        await sees('#jobs', /order-145\s*waiting for its next try, until \d/);
        await sees('#failures tr', 'Req-order-145');
        expect(await page.locator('#jobs li').count()).toBe(1);
      };
      await seesTheOrder();
      await page.reload();
      await seesTheOrder();
      expect(await page.inputValue('#search')).toBe('Please quote your request id: req-order-145.');
      expect(new URL(page.url()).searchParams.get('token')).toBe('secret');

      for (const ticket of tickets.slice(1)) await tools.cancel(ticket);
      await sees('#summary', /left to mend: 1 waiting job$/);
      await tools.cancel(tickets[0]);
      await sees('.incident.idle', /Left to mend\s*0/);
      expect(await page.textContent('#summary')).not.toContain('waiting');
    });

    it('says that a replayed plan failed and was undone, and then does not find an unknown id', async () => {
      const { page, sees, world, tools, press } = await startShop();
      world.charge = fail(outage());
      await tools.submitPlan('order', undefined, { ticket: 'order-1' });
      await sees('#dead-letters tr', 'order-1');
      world.charge = declined;
      await press('order-1', 'Replay');
      await sees('#jobs', /was replayed, and is now\s*failed, and was undone Failed: pay. Undone: stock./);
      expect(await page.locator('#jobs .good').count()).toBe(0);

      await page.fill('#search', 'nobody');
      await sees('#failures', 'Not found');

      // A tool's result is its own, whatever it looks like.
      world.charge = () => ({ status: 'failed', steps: {} });
      await tools.submit('charge', undefined, { ticket: 'ticket: 7.' });
      await page.fill('#search', 'ticket: 7.');
      await sees('#jobs .good', 'succeeded');
    });

    it('logs a replay, a resolution and a discard while the queue stalls, calls them not known yet, and follows them', async () => {
      const { page, sees, world, server, logs, press, kill, letters } = await startShop();
      await kill('first', 'second', 'third');
      const logged = (text) => logs.warnings.filter((line) => line.includes(text));
      // The letters must stay on the page until all three buttons are pressed.
      const polls = [];
      await page.route('**/data?*', (route) => void polls.push(route));
      server.freeze();
      await press('first', 'Replay');
      await press('second', 'Discard');
      await press('third', 'Resolve');
      await until(() => logged('An operator chose').length === 3);
      await page.unroute('**/data?*');
      await sees('#jobs', /first\s*Replay: not known yet/);
      await sees('#jobs', /second\s*Discard: not known yet/);
      await sees('#jobs', /third\s*Resolve: not known yet/);
      expect([logged('The outcome'), world.charges]).toEqual([[], 0]);

      server.thaw();
      await sees('#jobs li', /first.*is now\s*succeeded/);
      await sees('#jobs li', /second\s*discarded/);
      await sees('#jobs li', /third.*is now\s*succeeded/);
      expect([logged('on the dashboard: done').length, world.charges, await letters.count()]).toEqual([
        3, 1, 0,
      ]);

      server.freeze();
      await sees('#summary', 'the queue is not answering');
      expect(await page.textContent('#jobs')).toMatch(
        /first.*succeeded.*second\s*discarded.*third.*succeeded/,
      );
    });

    it('refuses an action on a letter that a colleague has dealt with, and says how', async () => {
      const { page, sees, world, press, kill, letters, tools } = await startShop();
      await kill('replayed', 'discarded', 'died-again', 'resolved');
      const { diedAt } = await letters.get('died-again');
      // The colleague acts while the operator reads the question.
      const colleague = {
        replayed: async () => {
          await letters.replay('replayed');
          await until(async () => (await tools.status('replayed')).state === 'succeeded');
        },
        discarded: () => letters.discard('discarded'),
        resolved: () => letters.resolve('resolved'),
        'died-again': async () => {
          world.charge = fail(outage());
          await letters.replay('died-again');
          await until(async () => (await letters.get('died-again'))?.diedAt > diedAt);
        },
      };
      await page.route('**/act?*', async (route) => {
        await colleague[new URL(route.request().url()).searchParams.get('id')]();
        await route.continue();
      });
      for (const [ticket, action, reason] of [
        ['replayed', 'Replay', /already replayed or resolved it. It is now\s*succeeded/],
        ['discarded', 'Replay', /already discarded it/],
        ['resolved', 'Resolve', /already replayed or resolved it/],
        ['died-again', 'Replay', /it has died again/],
      ]) {
        await press(new RegExp(`${ticket}request`), action);
        await sees('#jobs li', new RegExp(`^${ticket}\\s*${action}: refused.*${reason.source}`));
      }
      expect([world.charges, await letters.count()]).toEqual([2, 1]);
    });

    it('moves nothing under the pointer when another dependency begins to fail, or is forced open', async () => {
      const { get, page, sees, world, app } = await startShop();
      const names = () => page.locator('.card h3').allTextContents();
      const button = page.getByRole('article', { name: 'inventory', exact: true }).getByRole('button');
      await button.hover();
      const [before, box] = [await names(), await button.boundingBox()];
      const expectSamePlace = async () => {
        const { x, y } = await button.boundingBox();
        expect([await names(), x, Math.abs(y - box.y) <= 1]).toEqual([before, box.x, true]);
      };
      world.charge = fail(refused());
      for (let count = 0; count < 10; count++) await get('/pay');
      await sees('.card.bad', 'payments');
      await sees('.incident', 'payments');
      await expectSamePlace();
      app.get(ResilienceService).breaker('payments').forceOpen();
      await sees('.card.bad', 'It was forced open');
      await expectSamePlace();

      await page.mouse.move(1, 1);
      await sees('.card:first-child', 'payments');
    });

    it('labels the figures of what the app calls on a phone, and fits its width', async () => {
      const { get, page, sees, world } = await startShop();
      await page.setViewportSize({ width: 375, height: 700 });
      world.charge = fail(Object.assign(refused(), { message: 'x'.repeat(200) }));
      for (const path of ['/rates', '/pay', '/pay', '/pay']) await get(path);
      await sees('#systems tr', 'http 127.0.0.1');
      await sees('.incident', 'payments');
      const labels = await page
        .locator('#systems tr', { hasText: 'http 127.0.0.1' })
        .locator('td + td')
        .evaluateAll((cells) => cells.map((cell) => getComputedStyle(cell, '::before').content));
      expect(labels).toEqual(
        ['Calls', 'Errors', 'Mean', 'Guarded by', 'Other calls'].map((text) => expect.stringContaining(text)),
      );
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);
    });
  });
});
