import { describe, expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { CircuitBreaker, ResilienceService } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { describeWithChromium, useBrowser } from '../../../libs/test-kit/src/browser.js';
import { afterTest, startServer, until } from '../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { DashboardModule } from './index.js';

const MARKUP = '<img src=x onerror=document.title=1><b>bold</b>';

class TokenGuard {
  canActivate(context) {
    return context.switchToHttp().getRequest().query.token === 'yes';
  }
}

async function start(adapter, { jobs, setUp, actions, protectClients } = {}) {
  const dependency = await startServer();
  @Controller()
  class Routes {
    @Get('stock')
    @CircuitBreaker({ name: 'inventory', consecutiveFailures: 2, openFor: '2s', probes: 1 })
    async stock() {
      return (await createFetch()(dependency.url)).json();
    }
    @Get('plain') async plain() {
      return (await fetch(dependency.url)).json();
    }
    @Get('markup') markup() {
      throw new Error(MARKUP);
    }
    @Tool('charge') async charge(_card) {
      throw new Error('No good');
    }
  }
  const imports = [DashboardModule.register({ guard: TokenGuard, actions }), ToolsModule.register()];
  return {
    dependency,
    ...(await startApp(adapter, {
      imports,
      controllers: [Routes],
      resilience: { jobs, protectClients },
      setUp,
    })),
  };
}

it.each([undefined, {}, { guard: () => true }])('will not start without a guard: %j', (options) => {
  expect(() => DashboardModule.register(options)).toThrow('guard is missing');
});

describe.each(ADAPTERS)('on %s', (adapter) => {
  it("refuses every one of its routes without the guard's consent", async () => {
    const { get } = await start(adapter);
    const [{ prototype }] = DashboardModule.register({ guard: TokenGuard }).controllers;
    const handlers = Object.getOwnPropertyNames(prototype).filter((name) => name !== 'constructor');
    const paths = handlers
      .filter((name) => name !== 'act')
      .map((name) => `/breakwater/${Reflect.getMetadata('path', prototype[name])}`.replace(/\/+$/, ''));
    expect(paths).toEqual(['/breakwater', '/breakwater/data']);
    for (const path of paths) {
      const statuses = await Promise.all([
        get(path),
        get(path, { method: 'HEAD' }),
        get(`${path}?token=yes`),
        get(`${path}?token=yes`, { method: 'POST' }),
      ]);
      expect(statuses.map(({ status }) => status)).toEqual([403, 403, 200, 404]);
    }
  });

  it("acts only if asked to, with the guard's consent, and for its own page", async () => {
    const [off, on] = [await start(adapter), await start(adapter, { actions: true })];
    const mark = { 'x-breakwater-action': '1' };
    const statusOf = async ({ get }, headers, query = 'token=yes&id=inventory') =>
      (await get(`/breakwater/act?action=force&${query}`, { method: 'POST', headers })).status;
    const refusals = [
      statusOf(off, mark),
      statusOf(on, mark, 'token=yes&id=nobody'),
      statusOf(on, mark, 'id=inventory'),
      statusOf(on, {}),
      statusOf(on, { ...mark, 'sec-fetch-site': 'same-site' }),
      statusOf(on, { ...mark, origin: 'https://other.example' }),
    ];
    const state = () => on.app.get(ResilienceService).breaker('inventory').state;
    expect([await Promise.all(refusals), state()]).toEqual([[404, 404, 403, 403, 403, 403], 'closed']);
    expect([await statusOf(on, { ...mark, origin: on.url }), state()]).toEqual([201, 'open']);
  });
});

describeWithRedis('with a queue', () => {
  it('lists dead letters without their inputs', async () => {
    const { app, get } = await start('express', {
      jobs: bullJobs({ connection: (await startRedis()).url, prefix: 'test' }),
    });
    await app.get(ToolExecutor).submit('charge', { card: 'card-4242' }, { ticket: 'order-7' });
    await until(async () => (await get('/breakwater/data?token=yes')).body.deadLetters.count === 1);
    const { body, text } = await get('/breakwater/data?token=yes');
    expect(body.deadLetters.rows).toMatchObject([{ id: 'order-7', name: 'charge', message: 'No good' }]);
    expect(text).not.toContain('card-4242');
  });
});

describeWithChromium('in Chromium', () => {
  const open = useBrowser();

  it('shows a circuit open and close, finds a request id, keeps markup as text, and asks nobody but the app', async () => {
    const { url, get, dependency } = await start('fastify', { setUp: (app) => app.setGlobalPrefix('api') });
    const [{ page }, requests, complaints] = [await open('about:blank'), [], []];
    page
      .on('request', (request) => requests.push(request.url()))
      .on('pageerror', (error) => complaints.push(error))
      .on('console', (line) => complaints.push(line.text()));
    await page.goto(`${url}/api/breakwater?token=yes`);
    const sees = (text) => page.locator('.card', { hasText: 'inventory' }).getByText(text).waitFor();

    await sees('circuit closed');
    dependency.always(503);
    const traffic = setInterval(() => get('/api/stock').catch(() => undefined), 100);
    afterTest(() => clearInterval(traffic));
    await sees('circuit open');
    expect(await page.locator('#summary').textContent()).toBe('inventory: circuit open');
    dependency.always('healthy');
    await sees('circuit closed');

    await get('/api/markup', { headers: { 'x-request-id': 'needle-1' } });
    await page.fill('#search', ' needle-1 ');
    await page.locator('#failures code', { hasText: 'needle-1' }).waitFor();
    await until(async () => (await page.locator('#failures tbody tr').count()) === 1);
    expect(await page.locator('#failures td').last().textContent()).toBe(`Error: ${MARKUP}`);
    expect(await page.locator('#failures img, #failures b').count()).toBe(0);
    expect([requests.filter((each) => !each.startsWith(`${url}/api/breakwater`)), complaints]).toEqual([
      [],
      [],
    ]);
  });

  it('shows what protectClients covers and what it did, though no request failed', async () => {
    const { url, get, dependency } = await start('express', { protectClients: true });
    const address = new URL(dependency.url).host;
    await get('/plain');
    const { page } = await open(`${url}/breakwater?token=yes`);
    const row = page.locator('#systems tr', { hasText: address });
    await row.getByText('nothing yet').waitFor();
    dependency.next('reset');
    expect((await get('/plain')).status).toBe(200);
    await row.getByText('1 read sent again').waitFor();
    expect([await page.textContent('#summary'), await row.locator('.badge').textContent()]).toEqual([
      `${address}: 1 read sent again in 30 s`,
      'protected',
    ]);
  });
});
