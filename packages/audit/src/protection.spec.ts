import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { afterTest, startServer } from '../../../libs/test-kit/src/fixtures.js';
import { startApp, startContext } from '../../../libs/test-kit/src/nest-app.js';
import { CircuitBreaker, ResilienceService, Retry } from '../../module/src/index.js';
import { nodeProcess } from '../../platform/src/process/node-process.js';

async function start(optionsFor) {
  const [stock, prices] = [await startServer(), await startServer()];
  const addresses = [stock, prices].map(({ url }) => new URL(url).host);
  @Controller()
  class Routes {
    @Get() async both() {
      return [await (await fetch(stock.url)).json(), await (await fetch(prices.url)).json()];
    }
  }
  const { app, get } = await startApp('express', {
    controllers: [Routes],
    resilience: optionsFor(addresses),
  });
  await get('/');
  return { get, stock, addresses, resilience: app.get(ResilienceService) };
}

const findingsUnder = ({ findings }, wanted) => findings.filter(({ rule }) => rule === wanted);

it('advises protectClients first for an API that is called with no guard', async () => {
  const { resilience } = await start(() => ({}));
  const report = resilience.audit();
  expect(report.findings.slice(0, 2).map(({ message }) => message)).toEqual(
    Array(2).fill(
      expect.stringMatching(/no guard\. Set protectClients: true in ResilienceModule\.forRoot\(\)\.$/),
    ),
  );
  expect([report.protection, report.checks.some(({ rule }) => rule === 'clients')]).toEqual([
    undefined,
    false,
  ]);
  expect(resilience.dependencies().filter((each) => 'protection' in each)).toEqual([]);
});

it('says what protectClients covers, and has a finding only for the rest', async () => {
  const { resilience, addresses } = await start(([, prices]) => ({ protectClients: { except: [prices] } }));
  const report = resilience.audit();
  expect(report.protection).toEqual({
    clients: expect.arrayContaining(['http', 'fetch']),
    addresses: [addresses[0]],
  });
  expect(findingsUnder(report, 'unguarded')).toMatchObject([
    {
      operation: addresses[1],
      message: expect.stringContaining('It is listed in protectClients.except. Put @CircuitBreaker()'),
    },
  ]);
  expect(report.checks.find(({ rule }) => rule === 'clients').status).toBe('passed');
  expect(report.toMarkdown()).toMatch(new RegExp(`## protectClients[^#]*fetch.* \\| ${addresses[0]} \\|`));
});

it('counts in dependencies() what protectClients did, with no listener for events', async () => {
  const { resilience, get, stock, addresses } = await start(() => ({ protectClients: true }));
  stock.next('reset');
  expect((await get('/')).status).toBe(200);
  await stock.stop();
  expect((await get('/')).status).toBe(503);
  expect(resilience.dependencies()).toMatchObject([
    { address: addresses[0], protection: { held: 1, dropped: 0, reclaimed: 0, cut: 0 } },
    { address: addresses[1], protection: { held: 0, resent: 0 } },
  ]);
  expect(resilience.dependencies()[0].protection.resent).toBeGreaterThanOrEqual(1);
  expect(findingsUnder(resilience.audit(), 'metrics')).toHaveLength(1);
});

it('says that HTTP is not covered on a version of Node that it does not know', async () => {
  const { versions } = nodeProcess;
  const real = Object.getOwnPropertyDescriptor(versions, 'node');
  Object.defineProperty(versions, 'node', { value: '99.0.0' });
  afterTest(() => Object.defineProperty(versions, 'node', real));

  const report = (await start(() => ({ protectClients: true }))).resilience.audit();
  expect(findingsUnder(report, 'clients').map(({ operation }) => operation)).toEqual(
    expect.arrayContaining(['http', 'fetch']),
  );
  expect([
    report.protection.addresses,
    findingsUnder(report, 'unguarded').map(({ message }) => message),
  ]).toEqual([[], Array(2).fill(expect.stringContaining('protectClients does not cover its client'))]);
});

it('names a client whose version protectClients does not know', async () => {
  const directory = mkdtempSync(join(tmpdir(), 'audit-'));
  afterTest(() => rmSync(directory, { recursive: true }));
  const home = join(directory, 'node_modules/pg');
  mkdirSync(join(home, 'lib'), { recursive: true });
  writeFileSync(join(home, 'package.json'), JSON.stringify({ name: 'pg', version: '99.0.0' }));
  writeFileSync(join(home, 'lib/client.js'), 'module.exports = class Client {};');
  createRequire(import.meta.url)(join(home, 'lib/client.js'));

  const report = (await startContext({ resilience: { protectClients: true } })).resilience.audit();
  expect(findingsUnder(report, 'clients')).toMatchObject([
    { operation: 'pg', message: expect.stringContaining('does not know this version') },
  ]);
});

it('gives one finding for what only the decorators on a class can mend', async () => {
  @Retry({ jitter: 0 })
  @CircuitBreaker()
  class Client {
    async first() {}
    async second() {}
    @Retry({ delay: 0 }) async own() {}
  }
  const report = (await startContext({ providers: [Client] })).resilience.audit();
  expect(findingsUnder(report, 'retry').map(({ operation }) => operation)).toEqual(['Client.own', 'Client']);
});
