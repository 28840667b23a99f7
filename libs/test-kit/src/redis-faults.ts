import { setTimeout as sleep } from 'node:timers/promises';
import { jest } from '@jest/globals';
import type { ClusterNode, ClusterOptions, RedisOptions } from 'ioredis';
import { RedisServer } from '../../servers/src/redis-server.js';
import { CuttingProxy } from './cutting-proxy.js';
import { afterTest, until } from './fixtures.js';
import { connect, startClusterOfOne, startRedis } from './redis.js';

interface Proxied {
  readonly proxy: CuttingProxy;
  readonly url: string;
}

interface Failover extends Proxied {
  readonly primary: RedisServer;
  readonly replica: RedisServer;
  /** The two change roles, and no write is lost. */
  promote(): Promise<void>;
  /** New connections lead to the former replica. */
  moveName(): void;
}

interface Sentinel {
  readonly options: RedisOptions;
  pointTo(server: RedisServer): Promise<void>;
}

async function startProxy(target: number): Promise<Proxied> {
  const proxy = await CuttingProxy.start(target);
  afterTest(() => proxy.stop());
  return { proxy, url: `redis://127.0.0.1:${proxy.port}` };
}

/** A server, and the `url` of a proxy before it. */
export async function startProxiedRedis(...flags: string[]): Promise<Proxied & { server: RedisServer }> {
  const server = await startRedis(...flags);
  return { server, ...(await startProxy(server.port)) };
}

/** A cluster of one, and what `new Cluster(nodes, options)` needs to reach it through a proxy. */
export async function startProxiedCluster(): Promise<{
  proxy: CuttingProxy;
  nodes: ClusterNode[];
  options: ClusterOptions;
}> {
  const server = await startClusterOfOne();
  afterTest(() => server.stop());
  const { proxy } = await startProxy(server.port);
  const node = { host: '127.0.0.1', port: proxy.port };
  return { proxy, nodes: [node], options: { natMap: { [`127.0.0.1:${server.port}`]: node } } };
}

/** A primary and its replica behind one name, as a managed Redis has. A failover leaves open connections open. */
export async function startFailover(): Promise<Failover> {
  const { server: primary, proxy, url } = await startProxiedRedis('--repl-diskless-sync', 'no');
  const replica = await startRedis(
    '--repl-diskless-sync',
    'no',
    '--replicaof',
    '127.0.0.1',
    String(primary.port),
  );
  const [toPrimary, toReplica] = [connect(primary), connect(replica)];
  await until(async () => (await toReplica.info('replication')).includes('master_link_status:up'));
  return {
    primary,
    replica,
    proxy,
    url,
    async promote(): Promise<void> {
      await toPrimary.set('replicated', 'yes');
      await until(() => toReplica.get('replicated'));
      await toReplica.replicaof('NO', 'ONE');
      await toPrimary.replicaof('127.0.0.1', replica.port);
    },
    moveName: (): void => proxy.switchTo(replica.port),
  };
}

/** A Sentinel that names this server as the primary, until it is pointed to another. */
export async function startSentinel(primary: RedisServer): Promise<Sentinel> {
  const sentinel = await RedisServer.startSentinel();
  afterTest(() => sentinel.stop());
  const admin = connect(sentinel);
  const monitor = ({ port }: RedisServer) => admin.call('SENTINEL', 'MONITOR', 'main', '127.0.0.1', port, 2);
  await monitor(primary);
  return {
    options: { name: 'main', sentinels: [{ host: '127.0.0.1', port: sentinel.port }] },
    async pointTo(server: RedisServer): Promise<void> {
      await admin.call('SENTINEL', 'REMOVE', 'main');
      await monitor(server);
    },
  };
}

/** Fakes `setInterval` alone, on which the silence of a connection is counted. Sockets and timeouts stay real. */
export function fakeIntervals(): void {
  jest.useFakeTimers({
    doNotFake: [
      'Date',
      'hrtime',
      'nextTick',
      'performance',
      'queueMicrotask',
      'setImmediate',
      'clearImmediate',
      'setTimeout',
      'clearTimeout',
    ],
  });
  afterTest(() => jest.useRealTimers());
}

/** Moves the fake intervals on a second at a time, with room for answers in between, or until the condition holds. */
export async function passSeconds(seconds: number, isDone = (): boolean => false): Promise<void> {
  for (let second = 0; second < seconds && !isDone(); second++) {
    await sleep(5);
    jest.advanceTimersByTime(1_000);
  }
}
