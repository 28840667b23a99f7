import { isDeepStrictEqual } from 'node:util';
import type { PgDriver } from './load-pg.cjs';
import { OwnPool } from './own-pool.js';

interface SharedPool {
  readonly connection: string | object;
  readonly pool: OwnPool;
  readonly users: Set<object>;
}

/** The pools that are in use. Everything with an equal `connection` shares one, to spare the server's connections. */
const pools = new Set<SharedPool>();

/** The pool for this connection, which stays open until each of its users has called `leavePool`. */
export function joinPool(user: object, pg: PgDriver, connection: string | object): OwnPool {
  const shared = [...pools].find((each) => isDeepStrictEqual(each.connection, connection)) ?? {
    connection,
    pool: new OwnPool(pg, connection),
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
