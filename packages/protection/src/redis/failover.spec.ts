import { expect, it } from '@jest/globals';
import { Queue, Worker } from 'bullmq';
import { Redis, type RedisOptions } from 'ioredis';
import type { RedisServer } from '../../../../libs/servers/src/redis-server.js';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { afterTest, sleep, until } from '../../../../libs/test-kit/src/fixtures.js';
import { startProtectedRequests } from '../../../../libs/test-kit/src/protected-requests.js';
import { connect, describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';

const ignore = (): undefined => undefined;

/** Two nodes behind one name. A failover leaves the open connections on the old one. */
async function startNodes() {
  const { actions } = await startProtectedRequests();
  const [old, next] = await Promise.all([startRedis(), startRedis()]);
  const proxy = await CuttingProxy.start(old.port);
  afterTest(() => proxy.stop());
  const demote = (): Promise<unknown> => connect(old).replicaof('127.0.0.1', next.port);
  return {
    actions,
    proxy,
    old,
    next,
    demote,
    failOver: () => (proxy.switchTo(next.port), demote()),
    async open(options: Pick<RedisOptions, 'db' | 'retryStrategy' | 'enableAutoPipelining'> = {}) {
      const client = new Redis(proxy.port, '127.0.0.1', options).on('error', ignore);
      afterTest(() => client.disconnect());
      await client.ping();
      return client;
    },
  };
}

const isOn = async (client: Redis, { port }: RedisServer): Promise<boolean> =>
  (await client.info('server')).includes(`tcp_port:${port}`);

describeWithRedis('protectClients with ioredis after a failover', () => {
  it.each([
    ['a command', {}, (client: Redis) => client.incr('count')],
    ['a script', {}, (client: Redis) => client.eval("return redis.call('incr', 'count')", 0)],
    ['a transaction', {}, (client: Redis) => client.multi().incr('count').exec()],
    ['an automatic pipeline', { enableAutoPipelining: true }, (client: Redis) => client.incr('count')],
  ])(
    'finds the new primary after %s is refused, and does not send that again',
    async (_what, options, write) => {
      const { open, failOver, next, actions } = await startNodes();
      const client = await open({ db: 3, ...options });
      await failOver();

      await expect(write(client)).rejects.toThrow(/READONLY|EXECABORT/);
      await until(() => isOn(client, next));
      await write(client);

      expect(await connect({ url: `${next.url}/3` }).get('count')).toBe('1');
      expect(actions).toEqual(['dropped']);
    },
  );

  it('stays connected while the name leads to a replica, and asks at most once a second', async () => {
    const { open, demote, proxy, next } = await startNodes();
    const client = await open();
    const id = await client.client('ID');
    await demote();
    const began = performance.now();

    for (let write = 0; write < 30; write++) await client.incr('count').catch(() => sleep(5));

    expect(await client.client('ID')).toBe(id);
    expect(proxy.accepted - 1).toBeLessThanOrEqual(Math.ceil((performance.now() - began) / 1_000));
    proxy.switchTo(next.port);
    await until(() => client.incr('count').catch(ignore));
    expect(await connect(next).get('count')).toBe('1');
  });

  it('waits for the reply to each command, so that none arrives twice', async () => {
    const { open, failOver, next, proxy } = await startNodes();
    const client = await open();
    await failOver();

    const refused = client.incr('count').catch(ignore);
    const reading = client.xread('BLOCK', 400, 'STREAMS', 'events', '$');
    await Promise.all([refused, reading]);
    await until(() => isOn(client, next));

    expect(await client.info('commandstats')).not.toContain('xread');
    expect(proxy.accepted).toBe(3);
  });

  it('waits for the end of an open MULTI, whose rest would run by itself on a new connection', async () => {
    const { open, failOver, next, proxy } = await startNodes();
    const client = await open();
    await failOver();

    await client.multi({ pipeline: false });
    await expect(client.incr('debit')).rejects.toThrow('READONLY');
    await until(() => proxy.accepted === 2);
    await sleep(150);
    await expect(client.incr('credit')).rejects.toThrow('READONLY');
    await expect(client.exec()).rejects.toThrow('EXECABORT');
    await until(() => isOn(client, next));

    expect(await client.keys('*')).toEqual([]);
  });

  it.each([
    ['would not reconnect', { retryStrategy: () => null }, ignore],
    ['tracks keys', {}, (client: Redis) => client.client('TRACKING', 'ON')],
  ])('leaves a client alone that %s', async (_what, options, prepare) => {
    const { open, failOver, old, proxy } = await startNodes();
    const client = await open(options);
    await prepare(client);
    await failOver();

    await expect(client.incr('count')).rejects.toThrow('READONLY');
    await sleep(150);

    expect(await isOn(client, old)).toBe(true);
    expect(proxy.accepted).toBe(1);
  });

  it("moves BullMQ's queue and worker, which then run each job once", async () => {
    const { failOver, proxy, next } = await startNodes();
    const connection = { host: '127.0.0.1', port: proxy.port };
    const done: string[] = [];
    const queue = new Queue('mail', { connection }).on('error', ignore);
    const options = { connection, runRetryDelay: 100, drainDelay: 1 };
    const worker = new Worker('mail', async ({ name }) => void done.push(name), options).on('error', ignore);
    afterTest(() => Promise.all([worker.close(true), queue.close()]));
    await queue.add('before', {});
    await until(async () => (await queue.getCompletedCount()) === 1);
    await failOver();

    await until(() => queue.add('after', {}).catch(ignore));
    await until(async () => (await connect(next).zcard('bull:mail:completed')) === 1);

    expect(done).toEqual(['before', 'after']);
  });
});
