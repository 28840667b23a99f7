// The page of several real processes, behind a load balancer.
import { once } from 'node:events';
import { expect, it } from '@jest/globals';
import { SimulatedFleet } from '../../../libs/load/src/simulated-fleet.js';
import { freePort } from '../../../libs/servers/src/free-port.js';
import { acceptDialogs, describeWithChromium, useBrowser } from '../../../libs/test-kit/src/browser.js';
import { afterTest, outage, startServer, until } from '../../../libs/test-kit/src/fixtures.js';
import { startProcess } from '../../../libs/test-kit/src/processes.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { startRoundRobin } from '../../../libs/test-kit/src/round-robin.js';

async function startMember(redis, dependencyUrl) {
  const child = startProcess('dashboard-member', redis.url, dependencyUrl);
  const [url] = await once(child, 'message');
  const pay = async (id = 'any') => (await fetch(`${url}/pay`, { headers: { 'x-request-id': id } })).status;
  return { child, url, pay, name: `:${child.pid}` };
}

describeWithRedis('in a fleet that is well', () => {
  it("takes a quiet process's one error for chance, and three for a failure", async () => {
    const fleet = await SimulatedFleet.start((await startRedis()).url, 2, 1);
    afterTest(() => fleet.stop());
    const traffic = setInterval(() => {
      for (let count = 0; count < 10; count++) void fleet.resilience(1).execute('service-0', () => 1);
    }, 20);
    afterTest(() => clearInterval(traffic));
    const fail = () =>
      fleet
        .resilience(0)
        .execute('service-0', () => Promise.reject(outage()))
        .catch(() => undefined);
    const toneWhen = async (isReady) => {
      let card;
      await until(async () => {
        [card] = (await (await fetch(`${await fleet.dashboardUrl()}/data`)).json()).dependencies;
        return card?.traffic?.recent[0] > 100 && isReady(card.traffic.recent[1]);
      });
      return card.tone;
    };
    await toneWhen(() => true);
    await fail();
    expect(await toneWhen((errors) => errors === 1)).toBe('good');
    await Promise.all([fail(), fail(), fail()]);
    expect(await toneWhen((errors) => errors >= 3)).toBe('bad');
  });
});

describeWithChromium('in Chromium', () => {
  const open = useBrowser();

  describeWithRedis('with processes on one Redis', () => {
    /** The last process cannot reach the dependency. */
    async function startFleet(size) {
      const [redis, dependency] = [await startRedis(), await startServer()];
      const urls = [...Array(size - 1).fill(dependency.url), `http://127.0.0.1:${await freePort()}`];
      return { redis, dependency, members: await Promise.all(urls.map((url) => startMember(redis, url))) };
    }

    it("names the process, the dependency and the cause, and finds that process's request ids", async () => {
      const {
        members: [well, ill],
      } = await startFleet(2);
      const { page, sees } = await open(`${well.url}/breakwater`);
      for (let count = 0; count < 50; count++) await well.pay();
      for (let count = 0; count < 40; count++) await ill.pay(`order-${count}-x`);
      await sees('#summary.bad', new RegExp(`^payments: circuit open in \\S+${ill.name}$`));
      await sees('.card.bad', new RegExp(`connect ECONNREFUSED.*In 1 of 2 processes: \\S+${ill.name}`));

      // A refusal, which no report has until it is asked for.
      await page.fill('#search', 'order-9-x');
      await sees('#failures tr', new RegExp(`order-9-x.*${ill.name}.*503 CIRCUIT_OPEN`));
      await page.fill('#search', 'nobody');
      await sees('#failures', 'Not found');
      expect(await page.locator('#processes .bad').count()).toBe(1);
    });

    it('is the same page through a round-robin proxy, acts on every process, and shows a killed one as gone', async () => {
      const { members, dependency } = await startFleet(3);
      const [first, second, third] = members;
      const { page, sees } = await open(`${await startRoundRobin(members.map(({ url }) => url))}/breakwater`);
      await sees('#process', '3 processes');
      const questions = acceptDialogs(page);
      await page.getByRole('button', { name: 'Force open' }).click();
      await sees('.card', /An operator forced it open.*In 3 of 3 processes/);
      expect(questions).toEqual([expect.stringContaining('in all 3 running processes')]);
      expect([await first.pay(), await second.pay(), dependency.requests.length]).toEqual([503, 503, 0]);
      await page.getByRole('button', { name: 'Reset' }).click();
      await sees('.card', 'circuit closed');
      expect([await first.pay(), await second.pay()]).toEqual([200, 200]);

      await third.pay('last-words');
      const rowsAt = async ({ url }) => (await (await fetch(`${url}/breakwater/data`)).json()).failures.rows;
      await until(async () => (await rowsAt(first)).length === 2);
      third.child.kill('SIGKILL');
      await sees('#summary', `${third.name} stopped reporting`);
      await sees('#processes', `${third.name} gone for`);
      await page.fill('#search', 'last-words');
      await page.locator('#dependency:disabled').waitFor();
      expect(await page.locator('#failures code').allTextContents()).toEqual(['last-words', 'last-words']);

      second.child.kill('SIGTERM');
      await sees('#process', 'One process');
      expect(await page.textContent('#processes')).not.toContain(second.name);
    });

    it('says that it shows one process while Redis is away, and that an action reached only that one', async () => {
      const {
        redis,
        members: [first, second],
      } = await startFleet(2);
      const { page, sees } = await open(`${first.url}/breakwater`);
      await sees('#process', '2 processes');
      await redis.kill();
      await sees('#summary', 'The store is away: this page shows one process only');
      const dialogs = acceptDialogs(page);
      await page.getByRole('button', { name: 'Force open' }).click();
      await sees('.card [role=status]', /Force open: done.*in one process only/);
      expect(dialogs).toEqual([expect.stringContaining('since the store is away')]);

      await redis.restart();
      await sees('.card', /An operator forced it open.*In 1 of 2 processes/);
      expect((await (await fetch(`${second.url}/pay`)).json()).code).not.toBe('CIRCUIT_OPEN');
    });

    it('stays usable with 50 processes of 200 operations', async () => {
      const fleet = await SimulatedFleet.start((await startRedis()).url, 50, 200);
      afterTest(() => fleet.stop());
      for (let index = 0; index < 50; index++) await fleet.exercise(index);
      const fail = () => fleet.resilience(37).execute('service-150', () => Promise.reject(outage()));
      for (let count = 0; count < 30; count++) await fail().catch(() => undefined);

      const { page, sees } = await open(await fleet.dashboardUrl());
      await sees('.card:first-child', /service-150.*In 1 of 50 processes/);
      expect(await page.locator('.card').count()).toBe(12);
      await page.click('#show-all');
      await until(async () => (await page.locator('.card').count()) === 200);
      acceptDialogs(page);
      await page.getByRole('article', { name: 'service-99', exact: true }).getByRole('button').click();
      await sees('.card', /service-99.*In 50 of 50 processes/);
      expect(fleet.resilience(49).breaker('service-99').state).toBe('open');
    });
  });
});
