import { errorMonitor, type EventEmitter } from 'node:events';
import type { Method } from '../../../platform/src/internal.js';
import type { ClientCall, Protection } from '../adapter/client-adapter.js';
import { type SqlPool, SqlPools } from '../sql/sql-pools.js';
import type { CheckOut, PgClients, PgConnection } from './pg-clients.js';
import { type Callback, type Client, type PendingItem, type Pool, type Release } from './pg-internals.js';
import { replaceListener } from './listeners.js';

const ignore = (): undefined => undefined;

/** Protects each `pg.Pool`: its line of callers, and the connections that it lends. */
export class PgPools {
  /** Set while a pool's own `query` runs, which calls its `connect` at once. */
  isInPoolQuery = false;
  private readonly pools: SqlPools;
  /** Set while a read that is sent again asks for its connection. */
  private resending: ClientCall | undefined;
  /** The caller for whom a pool has just begun to dial. */
  private dialingFor: PendingItem | undefined;
  /** The pool that was last followed, which saves a look-up at each query. */
  private latestPool: Pool | undefined;

  constructor(
    private readonly protection: Protection,
    private readonly clients: PgClients,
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
    this.latestPool = undefined;
    this.pools.poolOf(pool).waiters.close();
    return result;
  }

  connect(pool: Pool, args: unknown[], connect: Method<Pool>): unknown {
    const { isInPoolQuery, resending } = this;
    this.isInPoolQuery = false;
    this.resending = undefined;
    // With an idle connection there is no wait, and `query` itself gives it back, or drops it after an error.
    const isImmediate = isInPoolQuery && pool._idle.length > pool._pendingQueue.length;
    if (!isImmediate && !pool.ending) return this.checkOut(pool, args[0], connect, resending);
    if (pool !== this.latestPool && !pool.ending) this.follow((this.latestPool = pool));
    return Reflect.apply(connect, pool, args);
  }

  /** Takes a connection for a call that has begun already, so that its holds do not add up. */
  connectFor(call: ClientCall, pool: Pool, callback: (error: unknown, client?: Client) => void): void {
    this.resending = call;
    try {
      pool.connect(callback);
    } finally {
      this.resending = undefined;
    }
  }

  /** Apart from `connect`, where the closure would cost an allocation at each query. */
  private checkOut(
    pool: Pool,
    given: unknown,
    connect: Method<Pool>,
    resending: ClientCall | undefined,
  ): unknown {
    return withCallback(pool, given, (answer) => this.joinLine(pool, connect, resending, answer));
  }

  private joinLine(
    pool: Pool,
    connect: Method<Pool>,
    resending: ClientCall | undefined,
    answer: Callback,
  ): void {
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
      resending?.noteSent();
      const checkOut = (connection.checkOut = { call, release, isReclaimed: false });
      const releaseClient: Release = (fault) => giveBack(connection, checkOut, fault);
      client.release = releaseClient;
      return answer(error, client, releaseClient);
    });

    const item = this.dialingFor ?? pool._pendingQueue.at(-1);
    this.dialingFor = undefined;
    const { target, waiters } = this.follow(pool);
    if (isAnswered || !item || !target) return;
    call = resending ?? this.protection.begin(target);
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
    const { target, session, checkOut, unanswered } = connection;
    // A pool's own `query` listens for the loss of its connection.
    if (unanswered > 0 && !checkOut && !pool._idle.some((idle) => idle.client === client)) return;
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
export function withCallback(pool: Pool, given: unknown, run: (answer: Callback) => void): unknown {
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
