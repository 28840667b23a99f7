import { errorMonitor, type EventEmitter } from 'node:events';
import type { Method } from '../../../platform/src/internal.js';
import type { Watch } from '../../../watchers/src/internal.js';
import type { ClientCall, Protection } from '../adapter/client-adapter.js';
import { type BorrowedConnection, type PoolRead, resendRead } from '../sql/pool-read.js';
import { type SqlPool, SqlPools } from '../sql/sql-pools.js';
import type { CheckOut, PgClients, PgConnection } from './pg-clients.js';
import {
  type Callback,
  type Client,
  isSubmittable,
  type PendingItem,
  type Pool,
  type Release,
  textOf,
} from './pg-internals.js';
import { replaceListener } from './replace-listener.js';

/** A read of a pool's own `query`, through all its tries. */
interface ReadInPool {
  call?: ClientCall | undefined;
  /** That of the present try, once it has one. */
  connection?: PgConnection | undefined;
}

const ignore = (): undefined => undefined;

/** Protects each `pg.Pool`: its line of callers, the reads of its own `query`, and the connections that it lends. */
export class PgPools {
  private readonly pools: SqlPools;
  /** Set while a pool's `query` calls its `connect`. */
  private reading: ReadInPool | undefined;
  /** The caller for whom a pool has just begun to dial. */
  private dialingFor: PendingItem | undefined;

  constructor(
    private readonly protection: Protection,
    private readonly clients: PgClients,
    private readonly watch: Watch,
  ) {
    this.pools = SqlPools.of(protection);
  }

  newClient(pool: Pool, args: unknown[], open: Method<Pool>): unknown {
    this.dialingFor = args[0] as PendingItem;
    const result = this.pools.dialFor(this.pools.poolOf(pool), () => open.apply(pool, args));
    for (const client of pool._clients) this.adopt(pool, client);
    return result;
  }

  end(pool: Pool, args: unknown[], end: Method<Pool>): unknown {
    const result = end.apply(pool, args);
    this.pools.poolOf(pool).waiters.close();
    return result;
  }

  connect(pool: Pool, args: unknown[], connect: Method<Pool>): unknown {
    const { reading } = this;
    this.reading = undefined;
    if (pool.ending) return connect.apply(pool, args);
    return withCallback(pool, args[0], (answer) => this.checkOut(pool, connect, reading, answer));
  }

  query(pool: Pool, args: unknown[], query: Method<Pool>): unknown {
    const [config] = args;
    if (isSubmittable(config) || !this.clients.traits.read(textOf(config)).isRead)
      return query.apply(pool, args);
    const [values, given] = typeof args[1] === 'function' ? [undefined, args[1]] : [args[1], args[2]];
    return withCallback(pool, given, (answer) => {
      const read: ReadInPool = { call: undefined, connection: undefined };
      const onResult: Callback = (error, result) => {
        const { call, connection } = read;
        if (!error || !call || !connection) return answer(error, result);
        const borrow: PoolRead['borrow'] = (callback) =>
          this.askFor(read, () =>
            pool.connect((poolError, client) =>
              callback(poolError, client && this.borrowed(client, config, values)),
            ),
          );
        resendRead(
          { call, answer, borrow, isPoolClosed: () => pool.ending },
          error,
          connection.session,
          this.watch,
        );
      };
      this.askFor(read, () => query.call(pool, config, values, onResult));
    });
  }

  private askFor(read: ReadInPool, connect: () => unknown): void {
    this.reading = read;
    try {
      connect();
    } finally {
      this.reading = undefined;
    }
  }

  private borrowed(client: Client, config: unknown, values: unknown): BorrowedConnection {
    // A lost connection also fails the statement.
    client.on('error', ignore);
    const release = (error?: unknown): void => client.off('error', ignore).release!(error);
    return {
      session: this.clients.connectionOf(client).session,
      send: (sql, callback) => client.query(sql, undefined, callback),
      sendRead: (callback) => client.query(config, values, callback),
      release,
      destroy: release,
    };
  }

  private checkOut(pool: Pool, connect: Method<Pool>, read: ReadInPool | undefined, answer: Callback): void {
    let isAnswered = false;
    this.dialingFor = undefined;
    let call: ClientCall | undefined;
    let endWait: (() => void) | undefined;
    connect.call(pool, (error: unknown, client: Client | undefined, release: Release) => {
      if (isAnswered) return client && release();
      isAnswered = true;
      endWait?.();
      if (!client || !call) return answer(error, client, release);
      const connection = this.adopt(pool, client);
      if (read) {
        read.connection = connection;
        connection.poolCall = call;
        if (endWait) call.noteSent();
      }
      const checkOut = (connection.checkOut = { call, release, isReclaimed: false });
      client.release = (fault) => giveBack(connection, checkOut, fault);
      return answer(error, client, client.release);
    });

    const item = this.dialingFor ?? pool._pendingQueue.at(-1);
    this.dialingFor = undefined;
    const { target, waiters } = this.follow(pool);
    if (isAnswered || !item || !target) return;
    call = read ? (read.call ??= this.protection.begin(target)) : this.protection.begin(target);
    // The pool hands out an idle connection at the next tick, so there is no wait to follow.
    if (pool._idle.length >= Math.max(1, pool._pendingQueue.length)) return;
    const leave = (error: unknown): void => leaveLine(pool, item, error);
    endWait = call && waiters.add(call, { cut: leave, refuse: leave });
  }

  /** Takes in the connections that the pool had before it was first seen. */
  private follow(pool: Pool): SqlPool {
    const known = this.pools.poolOf(pool);
    if (known.target) return known;
    for (const client of pool._clients) known.target = this.adopt(pool, client).target;
    return known;
  }

  private adopt(pool: Pool, client: Client): PgConnection {
    const connection = this.clients.connectionOf(client);
    if (!connection.target || connection.isAdopted) return connection;
    connection.isAdopted = true;
    connection.pool = this.pools.poolOf(pool);
    // A monitor hears of an error first, and does not count as handling it.
    replaceListener(client, errorMonitor, (error) => this.onLoss(pool, client, error));
    return connection;
  }

  private onLoss(pool: Pool, client: Client, error: unknown): void {
    const connection = this.clients.connectionOf(client);
    const { target, session, checkOut } = connection;
    const call = checkOut?.call ?? this.protection.begin(target!);
    const survives = (): boolean =>
      !!call?.survivesLoss(error, { hasLockOrListener: session.holdsLockOrListens });
    // The pool passes on the error of an idle connection as its own.
    const emitter = checkOut ? client : pool;
    const isUnheard = emitter.listenerCount('error') === 0;
    if (isUnheard && survives()) ignoreThisError(emitter);
    // Later, since the app's own listener may give the connection back.
    process.nextTick(() => {
      if (!checkOut || connection.checkOut !== checkOut) return;
      if (!isUnheard) survives();
      giveBack(connection, checkOut, error);
      checkOut.isReclaimed = true;
    });
  }
}

function giveBack(connection: PgConnection, checkOut: CheckOut, error: unknown): void {
  if (checkOut.isReclaimed) return;
  if (connection.checkOut === checkOut) connection.checkOut = undefined;
  checkOut.release(error || connection.session.reasonToDrop);
}

function ignoreThisError(emitter: EventEmitter): void {
  emitter.on('error', ignore);
  process.nextTick(() => emitter.off('error', ignore));
}

/** Fails a caller as the pool's own timeout does, through every wrapper that lies around its callback. */
function leaveLine(pool: Pool, item: PendingItem, error: unknown): void {
  const place = pool._pendingQueue.indexOf(item);
  if (place >= 0) pool._pendingQueue.splice(place, 1);
  item.timedOut = true;
  item.callback(error, undefined, ignore);
}

/** Answers through the app's callback, or else with a promise as the pool would. */
function withCallback(pool: Pool, given: unknown, run: (answer: Callback) => void): unknown {
  if (given) return run(given as Callback);
  let answer!: Callback;
  const result = new pool.Promise((resolve, reject) => {
    answer = (error, value) => (error ? reject(error) : resolve(value));
  }).catch((error: object) => {
    // The stack then leads to the app's code, and not to a socket.
    Error.captureStackTrace(error);
    throw error;
  });
  run(answer);
  return result;
}
