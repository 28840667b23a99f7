// Knex and Sequelize keep pools of their own over a driver's single connections. MikroORM 6 uses that of Knex.
import { declaring, isObject, read } from '../../../platform/src/internal.js';
import type { Watch } from '../../../watchers/src/internal.js';
import type { ClientAdapter, Protection } from '../adapter/client-adapter.js';
import { type SqlPool, SqlPools } from './sql-pools.js';

/** Where one ORM keeps its pool. `Manager` is the object whose methods take and give back connections. */
interface OrmPool<Manager> {
  readonly methods: Readonly<Record<'acquire' | 'open' | 'close', string>>;
  /** The pool itself, if it is the ORM's own and leads to one server. */
  poolIn(manager: Manager): object | undefined;
  /** The last caller in the pool's line, if it can be taken out again. */
  lastInLine?(manager: Manager): { abort(): void } | undefined;
  /** The error that the ORM itself would make of a failed dial. */
  connectionError(manager: Manager, error: unknown): unknown;
  /** Makes the pool's own check of a connection fail. */
  invalidate(connection: object, reason: Error): void;
}

interface Releasing {
  releaseConnection(connection: unknown): unknown;
}

interface KnexClient extends Releasing {
  readonly pool?: { readonly pendingAcquires?: readonly { abort(): void }[] };
}

interface SequelizeManager extends Releasing {
  readonly config?: { readonly replication?: unknown };
  readonly sequelize?: object;
}

const KNEX: OrmPool<KnexClient> = {
  methods: { acquire: 'acquireConnection', open: 'acquireRawConnection', close: 'destroy' },
  poolIn: ({ pool }) => (pool?.pendingAcquires ? pool : undefined),
  lastInLine: ({ pool }) => pool?.pendingAcquires?.at(-1),
  connectionError: (_client, error) => error,
  invalidate: (connection, reason) => void Reflect.set(connection, '__knex__disposed', reason),
};

const SEQUELIZE: OrmPool<SequelizeManager> = {
  methods: { acquire: 'getConnection', open: 'connect', close: 'close' },
  poolIn: (manager) => (manager.config?.replication ? undefined : manager),
  connectionError({ sequelize }, error) {
    const name = read(error, 'code') === 'ECONNREFUSED' ? 'ConnectionRefusedError' : 'ConnectionError';
    const type: unknown = sequelize && Reflect.get(sequelize.constructor, name);
    return typeof type === 'function' ? (Reflect.construct(type, [error]) as unknown) : error;
  },
  invalidate: (connection) => void Reflect.set(connection, '_invalid', true),
};

export const knexAdapter: ClientAdapter = (protection) => ({
  name: 'knex',
  files: [
    {
      package: 'knex',
      majors: [2, 3],
      path: /^lib\/client\.js$/,
      watch: (exports, watch) => protectPool(KNEX, read(exports, 'prototype'), watch, protection),
    },
  ],
});

export const sequelizeAdapter: ClientAdapter = (protection) => ({
  name: 'sequelize',
  files: [
    {
      package: 'sequelize',
      majors: [6, 6],
      path: /^lib\/dialects\/abstract\/connection-manager\.js$/,
      watch: (exports, watch) => protectPool(SEQUELIZE, read(exports, 'prototype'), watch, protection),
    },
  ],
});

function protectPool<Manager extends Releasing>(
  orm: OrmPool<Manager>,
  prototype: unknown,
  watch: Watch,
  protection: Protection,
): void {
  const pools = SqlPools.of(protection);
  const seen = new WeakSet<SqlPool>();

  function poolOf(manager: Manager): SqlPool | undefined {
    const owner = orm.poolIn(manager);
    const pool = owner && pools.poolOf(owner);
    if (!pool || seen.has(pool)) return pool;
    seen.add(pool);
    // Each dialect declares this method in a class of its own.
    watch.wrap<Manager>(declaring(manager, orm.methods.open), orm.methods.open, (self, args, open) => {
      const dialing = poolOf(self);
      return dialing ? pools.dialFor(dialing, () => open.apply(self, args)) : open.apply(self, args);
    });
    return pool;
  }

  watch.wrap<Manager>(prototype, orm.methods.acquire, (manager, args, acquire) => {
    const pool = poolOf(manager);
    const call = pool?.target && protection.begin(pool.target);
    if (!pool || !call) return acquire.apply(manager, args);
    const ahead = orm.lastInLine?.(manager);
    const acquired = acquire.apply(manager, args) as Promise<unknown>;
    const place = orm.lastInLine?.(manager);
    return new Promise((resolve, reject) => {
      let hasLeft = false;
      const leave = (error: unknown): void => {
        hasLeft = true;
        if (place !== ahead) place?.abort();
        reject(error);
      };
      const endWait = pool.waiters.add(call, {
        cut: leave,
        refuse: (error) => leave(orm.connectionError(manager, error)),
      });
      acquired.then(
        (connection) => {
          endWait();
          if (hasLeft) manager.releaseConnection(connection);
          else resolve(connection);
        },
        (error: unknown) => {
          endWait();
          reject(error);
        },
      );
    });
  });

  watch.wrap<Manager>(prototype, 'releaseConnection', (manager, args, release) => {
    const [connection] = args;
    const known = isObject(connection) ? pools.connections.get(connection) : undefined;
    const pool = known && poolOf(manager);
    if (pool) pool.target = known.target;
    // With replicas, Sequelize has no one pool, and its connections are still dropped.
    if (known) known.pool ??= pool ?? pools.poolOf(manager);
    const reason = known?.session?.reasonToDrop;
    if (reason && known.destroy) known.destroy();
    else if (reason) orm.invalidate(connection as object, reason);
    return release.apply(manager, args);
  });

  watch.wrap<Manager>(prototype, orm.methods.close, (manager, args, close) => {
    poolOf(manager)?.waiters.close();
    return close.apply(manager, args);
  });
}
