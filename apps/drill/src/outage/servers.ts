import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { Redis } from 'ioredis';
import { ask } from '../../../../libs/load/src/child.js';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { MariadbServer } from '../../../../libs/servers/src/mariadb-server.js';
import { startPostgres } from '../../../../libs/servers/src/postgres-server.js';
import { RedisServer } from '../../../../libs/servers/src/redis-server.js';
import type { DependencyName } from './clients.js';

/** A real server, and what an outage can do to it. */
export interface Server {
  readonly port: number;
  shutDown(): Promise<void>;
  startAgain(): Promise<void>;
  freeze(): void;
  thaw(): void;
  /** Runs before the apps connect. MariaDB's `read_only` binds only those who log in to an account. */
  prepareDemotion?(): Promise<void>;
  /** What happens to the old primary in a failover. */
  demote(): Promise<unknown>;
  /** The id of each write, as often as the server has made it. */
  writes(): Promise<string[]>;
  stop(): Promise<void>;
}

const TABLES = [
  'create table products (id int primary key, name text)',
  "insert into products values (1, 'kettle')",
  'create table orders (id text)',
];

async function postgres(): Promise<Server> {
  const server = await startPostgres();
  for (const sql of TABLES) await server.pool.query(sql);
  return {
    ...server,
    async demote() {
      await server.pool.query('alter system set default_transaction_read_only = on');
      await server.pool.query('select pg_reload_conf()');
    },
    writes: async () =>
      (await server.pool.query<{ id: string }>('select id from orders')).rows.map(({ id }) => id),
  };
}

async function mariadb(): Promise<Server> {
  const server = await MariadbServer.start();
  await server.query(['use test', ...TABLES].join(';'));
  return {
    port: server.port,
    shutDown: () => server.shutDown(),
    startAgain: () => server.restart(),
    freeze: () => server.freeze(),
    thaw: () => server.thaw(),
    prepareDemotion: () => server.enableAccounts(),
    demote: () => server.query('set global read_only = 1'),
    writes: async () => (await server.query('select id from test.orders')).map(({ id }) => String(id)),
    stop: () => server.stop(),
  };
}

async function redis(): Promise<Server> {
  const [server, unreachablePrimary] = await Promise.all([RedisServer.start(), freePort()]);
  const asAdmin = <Result>(work: (admin: Redis) => Promise<Result>): Promise<Result> => {
    const admin = new Redis(server.url);
    return work(admin).finally(() => admin.disconnect());
  };
  return {
    port: server.port,
    shutDown: () => server.kill(),
    startAgain: () => server.restart(),
    freeze: () => server.freeze(),
    thaw: () => server.thaw(),
    // The replica copies nothing, so that each write is still counted on the one server that made it.
    demote: () => asAdmin((admin) => admin.replicaof('127.0.0.1', unreachablePrimary)),
    writes: () =>
      asAdmin(async (admin) => {
        const keys = await admin.keys('order:*');
        const counts = keys.length > 0 ? await admin.mget(keys) : [];
        return keys.flatMap((key, at) => Array<string>(Number(counts[at])).fill(key.slice('order:'.length)));
      }),
    stop: () => server.stop(),
  };
}

async function http(): Promise<Server> {
  const port = await freePort();
  const posts: string[] = [];
  const launch = (): ChildProcess => fork(new URL('http-service.js', import.meta.url), [String(port)]);
  let child: ChildProcess;
  // The next process is loaded ahead and listens when asked, so that a restart is as short on a slow machine.
  let next = launch();
  async function startAgain(): Promise<void> {
    child = next;
    await ask(child);
    child.on('message', (id: string) => posts.push(id));
    next = launch();
  }
  async function shutDown(): Promise<void> {
    if (child.kill('SIGKILL')) await once(child, 'exit');
  }
  await startAgain();
  return {
    port,
    shutDown,
    startAgain,
    freeze: () => child.kill('SIGSTOP'),
    thaw: () => child.kill('SIGCONT'),
    demote: shutDown,
    writes: () => Promise.resolve(posts),
    async stop() {
      next.kill('SIGKILL');
      await shutDown();
    },
  };
}

export const SERVERS: Record<DependencyName, () => Promise<Server>> = { postgres, mariadb, redis, http };
