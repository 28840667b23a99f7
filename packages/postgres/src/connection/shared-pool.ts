import { isDeepStrictEqual } from 'node:util';
import type { PgDriver } from './load-pg.cjs';
import { OwnPool, type PoolOptions } from './own-pool.js';

interface SharedPool {
  readonly options: PoolOptions;
  readonly pool: OwnPool;
  readonly users: Set<object>;
}

/** The pools that are in use. Everything with an equal `connection` shares one, to spare the server's connections. */
const pools = new Set<SharedPool>();

/** The pool for this connection, which stays open until each of its users has called `leavePool`. */
export function joinPool(user: object, pg: PgDriver, { connection, isDedicated }: PoolOptions): OwnPool {
  const options = { connection, isDedicated };
  const shared = [...pools].find((each) => isDeepStrictEqual(each.options, options)) ?? {
    options,
    pool: new OwnPool(pg, options),
    users: new Set(),
  };
  pools.add(shared);
  shared.users.add(user);
  return shared.pool;
}

export async function leavePool(user: object): Promise<void> {
  const shared = [...pools].find(({ users }) => users.delete(user));
  if (!shared || shared.users.size > 0) return;
  pools.delete(shared);
  await shared.pool.close();
}
