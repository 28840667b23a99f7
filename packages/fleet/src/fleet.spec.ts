import { randomBytes } from 'node:crypto';
import { inflateRawSync } from 'node:zlib';
import { expect, it } from '@jest/globals';
import { FleetChannel } from 'nestjs-breakwater';
import { redisStore } from 'nestjs-breakwater/redis';
import { outage, sleep, until } from '../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { connect, describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';

const REPORTS = 'shop:f1:{fleet}:reports';
const POLICIES = {
  payments: {
    circuitBreaker: { consecutiveFailures: 1, openFor: '1h' },
    bulkhead: { maxConcurrent: 'auto' },
  },
};

async function join(redis, { prefix = 'shop', policies = POLICIES } = {}) {
  const member = await startContext({
    resilience: { policies, store: redisStore(connect(redis), { prefix }) },
  });
  return { ...member, channel: member.app.get(FleetChannel) };
}

async function otherOf({ resilience }, isReady = () => true) {
  let other;
  await until(async () => (other = (await resilience.fleet())[1]) !== undefined && isReady(other));
  return other;
}

it('is this process alone with no store', async () => {
  const { resilience, app } = await startContext({ resilience: { policies: POLICIES } });
  expect(await app.get(FleetChannel).setCircuit('payments', 'force')).toBe(false);
  expect(await resilience.fleet()).toMatchObject([
    { pid: process.pid, isSelf: true, snapshot: { circuits: [{ name: 'payments', forced: true }] } },
  ]);
});

it('leaves out a topic whose function throws', async () => {
  const { resilience, app } = await startContext({});
  app.get(FleetChannel).share('broken', () => JSON.parse('{'));
  app.get(FleetChannel).share('release', () => 7);
  expect((await resilience.fleet())[0].topics).toEqual({ release: 7 });
});

describeWithRedis('with a store', () => {
  it('gives each live process of its prefix, and forgets one that has closed', async () => {
    const redis = await startRedis();
    const [first, second] = [await join(redis), await join(redis), await join(redis, { prefix: 'other' })];
    expect(await otherOf(first)).toMatchObject({
      isSelf: false,
      snapshot: { store: 'up', bulkheads: [{ name: 'payments', maxConcurrent: 1_000 }] },
    });
    expect(await first.resilience.fleet()).toHaveLength(2);
    await second.app.close();
    await until(async () => (await first.resilience.fleet()).length === 1);
    expect((await first.channel.read()).gone).toEqual([]);
  });

  it("publishes no circuit's key and no secret of its cause", async () => {
    const redis = await startRedis();
    const [first, second] = [await join(redis), await join(redis)];
    const cause = Object.assign(outage(), {
      message: 'No way to https://app:hunter2@pay.example/?token=s3cret',
    });
    await second.resilience.execute('payments', () => Promise.reject(cause)).catch(() => undefined);
    second.resilience.breaker('payments', 'ann@example.com').forceOpen();
    second.resilience.breaker('payments', 'closed@example.com').reset();
    const { snapshot } = await otherOf(first, (other) => other.snapshot.circuits.length > 1);
    expect(snapshot.circuits).toMatchObject([
      { cause: expect.stringContaining('pay.example') },
      { key: expect.any(String) },
    ]);
    const stored = (await connect(redis).hvals(REPORTS)).map((text) =>
      inflateRawSync(Buffer.from(text.slice(2), 'base64')),
    );
    expect(stored.join()).toContain('pay.example');
    expect(stored.join()).not.toMatch(/hunter2|s3cret|@example/);
  });

  it('keeps a report within its bound, and the open circuits in it', async () => {
    const redis = await startRedis();
    const policies = Object.fromEntries(
      Array.from({ length: 600 }, (_, index) => [`p${index}`, { circuitBreaker: {} }]),
    );
    const [first, second] = [await join(redis), await join(redis, { policies })];
    second.resilience.breaker('p599').forceOpen();
    const { snapshot, isTrimmed } = await otherOf(first, (other) => other.snapshot.circuits[0].forced);
    expect([snapshot.circuits.length, isTrimmed]).toEqual([500, true]);

    second.channel.share('noise', () => randomBytes(100_000).toString('hex'));
    const trimmed = await otherOf(first, (other) => other.snapshot.circuits.length === 50);
    expect([trimmed.topics, trimmed.snapshot.circuits[0].name]).toEqual([{}, 'p599']);
  });

  it('passes over reports that it cannot read, and keeps 200 at most', async () => {
    const redis = await startRedis();
    const [first, client] = [await join(redis), connect(redis)];
    const { members } = redisStore(client, { prefix: 'shop' });
    for (let count = 0; count < 250; count++)
      await members.sync(`id-${count}`, count % 2 ? '2:later' : '1:damaged', undefined);
    expect([await client.hlen(REPORTS), (await client.pttl(REPORTS)) > 0]).toEqual([200, true]);
    expect(await first.channel.read()).toMatchObject({ live: [{ isSelf: true }], isCutOff: false });
  });

  it('sends Redis nothing more for calls, or for more readers', async () => {
    const redis = await startRedis();
    const [{ resilience }, client] = [await join(redis), connect(redis)];
    await client.config('RESETSTAT');
    const startedAt = Date.now();
    for (let count = 0; count < 1_000; count++)
      await Promise.all([resilience.execute('payments', () => 1), resilience.fleet()]);
    const scripts = [...(await client.info('commandstats')).matchAll(/cmdstat_eval\w*:calls=(\d+)/g)];
    expect(scripts.reduce((sum, [, calls]) => sum + Number(calls), 0)).toBeLessThanOrEqual(
      3 + (Date.now() - startedAt) / 400,
    );
  });

  it('leaves all processes in one state after two operators act at once, and a later process closed', async () => {
    const redis = await startRedis();
    const members = [await join(redis), await join(redis), await join(redis)];
    await until(async () => (await members[0].resilience.fleet()).length === 3);
    const states = () => members.map(({ resilience }) => resilience.breaker('payments').state);
    await Promise.all([
      members[0].channel.setCircuit('payments', 'force'),
      members[1].channel.setCircuit('payments', 'reset'),
    ]);
    await sleep(1_500);
    await until(() => new Set(states()).size === 1);

    expect(await members[0].channel.setCircuit('payments', 'force')).toBe(true);
    await until(() => states().every((state) => state === 'open'));
    members.push(await join(redis));
    await sleep(1_500);
    expect(states()).toEqual(['open', 'open', 'open', 'closed']);
  });

  it('does not deliver late a command that a frozen Redis kept, when it has said that it failed', async () => {
    const redis = await startRedis();
    const [first, second] = [await join(redis), await join(redis)];
    await otherOf(first);
    redis.freeze();
    expect(await first.channel.setCircuit('payments', 'force')).toBe(false);
    expect(await first.channel.read()).toMatchObject({ live: [{ isSelf: true }], isCutOff: true });
    redis.thaw();
    await otherOf(second, (other) => other.snapshot.circuits[0].forced);
    await sleep(1_200);
    expect(second.resilience.breaker('payments').state).toBe('closed');
  });

  it('keeps its limits shared, and warns, where Redis allows none of its keys', async () => {
    const redis = await startRedis();
    await connect(redis).acl('SETUSER', 'default', 'resetkeys', '~shop:v1:*');
    const { resilience, logs } = await join(redis);
    await until(() => logs.warnings.join().includes('could not report to the fleet'));
    expect([(await resilience.fleet()).length, resilience.snapshot().store]).toEqual([1, 'up']);
  });
});
