import { read } from '../../../platform/src/internal.js';
import type { ClientCall, Protection, Target } from '../adapter/client-adapter.js';
import { PoolWaiters } from './pool-waiters.js';
import type { SqlSession } from './sql-session.js';

/** A pool of connections, of a driver or of an ORM. */
export class SqlPool {
  readonly waiters = new PoolWaiters();
  /** Learned from its connections, since a pool's options may be a URL, a function or the environment. */
  target: Target | undefined;

  constructor(readonly hasOneSlot: boolean) {}
}

/** Where the pools of pg, mysql2, Knex and Sequelize have their size. */
const SIZE_PATHS = [['options', 'max'], ['config', 'connectionLimit'], ['max'], ['pool', 'maxSize']];

const hasOneSlot = (owner: object): boolean => SIZE_PATHS.some((path) => Number(read(owner, ...path)) === 1);

/** What a driver's adapter tells the adapter of an ORM's pool about a connection. */
export interface PooledConnection {
  /** Missing if the connection is left alone. */
  readonly target: Target | undefined;
  readonly session?: SqlSession;
  /** Set once a pool is known to own the connection. */
  pool?: SqlPool | undefined;
  /** Closes the connection at once, for a driver whose pools ignore a mark. */
  destroy?(): void;
}

/** With one slot, every statement of a pool gets the same connection. So the app may count on what it has set there. */
export const hasLastingState = ({ session, pool }: PooledConnection): boolean =>
  session?.hasState === true && pool?.hasOneSlot === true;

/**
 * A read was cut. As with a driver's own timeout the connection stays open, since it may be the app's only one.
 * It may be silent for good, so a pool drops it when it is given back.
 */
export function noteCut(connection: PooledConnection, error: unknown): void {
  if (!hasLastingState(connection)) connection.session?.markUnusable(error as Error);
}

const byProtection = new WeakMap<Protection, SqlPools>();

/** Joins the adapters of the drivers with those of the pools above them. */
export class SqlPools {
  /** By the driver's own connection object. */
  readonly connections = new WeakMap<object, PooledConnection>();
  /** The pool that is opening a connection at this moment. A driver's adapter reads it where the driver dials. */
  dialing: SqlPool | undefined;
  private readonly pools = new WeakMap<object, SqlPool>();

  private constructor(private readonly protection: Protection) {}

  static of(protection: Protection): SqlPools {
    if (!byProtection.has(protection)) byProtection.set(protection, new SqlPools(protection));
    return byProtection.get(protection)!;
  }

  poolOf(owner: object): SqlPool {
    let pool = this.pools.get(owner);
    if (!pool) this.pools.set(owner, (pool = new SqlPool(hasOneSlot(owner))));
    return pool;
  }

  /** Called where a driver dials. Returns who decides on a hold: the callers of its pool, or else the dial's own. */
  holderOfDial(target: Target): Pick<ClientCall, 'hold'> | undefined {
    const pool = this.dialing;
    if (!pool) return this.protection.begin(target);
    // An ORM's first caller asked before its server was known, and so is not among the waiters.
    const first = pool.target ? undefined : this.protection.begin(target);
    pool.target = target;
    return {
      hold: (error, next) => (first && pool.waiters.isEmpty ? first : pool.waiters).hold(error, next),
    };
  }

  dialFor<Result>(pool: SqlPool, open: () => Result): Result {
    const outer = this.dialing;
    this.dialing = pool;
    try {
      return open();
    } finally {
      this.dialing = outer;
    }
  }
}
