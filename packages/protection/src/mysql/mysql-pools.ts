import { type Method, read } from '../../../platform/src/internal.js';
import type { Watch } from '../../../watchers/src/internal.js';
import type { ClientCall, Protection } from '../adapter/client-adapter.js';
import { type BorrowedConnection, type PoolRead, resendRead } from '../sql/pool-read.js';
import { copyRead } from '../sql/read-arguments.js';
import { type SqlPool, SqlPools } from '../sql/sql-pools.js';
import type { SqlSession } from '../sql/sql-session.js';
import type { MysqlConnections } from './mysql-connections.js';
import type { Callback, Connection, Pool } from './mysql2-client.js';

/** One try of a read of a pool's own `query` or `execute`. */
interface ReadTry {
  readonly call: ClientCall;
  /** That of its connection, once it has one. */
  session?: SqlSession | undefined;
}

/** Protects each of mysql2's pools: its line of callers, its own reads, and the connections that come back. */
export class MysqlPools {
  private readonly pools: SqlPools;
  /** When a slot is freed, the pool passes a callback from its line to `getConnection` again, in another's context. */
  private readonly inLine = new WeakSet<Callback>();
  /** Set while a pool's `query` calls its `getConnection`. */
  private reading: ReadTry | undefined;

  constructor(
    private readonly protection: Protection,
    private readonly connections: MysqlConnections,
    private readonly watch: Watch,
  ) {
    this.pools = SqlPools.of(protection);
  }

  getConnection(pool: Pool, args: unknown[], getConnection: Method<Pool>): unknown {
    const { reading } = this;
    this.reading = undefined;
    const given = args[0] as Callback;
    if (typeof given !== 'function') return getConnection.apply(pool, args);
    const answer = reading ? this.notingConnection(reading, given) : given;
    const ask = (callback: Callback): Callback | undefined => {
      const line = pool._connectionQueue;
      const { length } = line;
      getConnection.call(pool, callback);
      const entry = line.length > length ? line.get(line.length - 1) : undefined;
      if (entry) this.inLine.add(entry);
      return entry;
    };

    const mayWait = !pool._closed && pool._freeConnections.length === 0 && !this.inLine.has(given);
    const known = mayWait ? this.follow(pool) : undefined;
    const call = known?.target && (reading?.call ?? this.protection.begin(known.target));
    if (!known || !call) return void ask(answer);

    let isAnswered = false;
    const onAnswer: Callback = (error, connection) => {
      if (isAnswered) return (connection as Connection | undefined)?.release?.();
      isAnswered = true;
      endWait();
      if (error) answer(error);
      else answer(error, connection);
    };
    // The entry in the line leads through the wrappers below this one, so they learn of the failure too.
    const leave = (error: unknown): void => (takeFromLine(pool, entry) ?? onAnswer)(error);
    const endWait = known.waiters.add(call, { cut: leave, refuse: leave });
    let entry: Callback | undefined;
    try {
      entry = ask(onAnswer);
    } catch (error) {
      endWait();
      throw error;
    }
    return undefined;
  }

  /** For `query` and `execute`. One with no callback is a stream, and is never sent again. */
  query(method: 'query' | 'execute', pool: Pool, args: unknown[], query: Method<Pool>): unknown {
    const at = args.findLastIndex((each) => typeof each === 'function');
    const text = typeof args[0] === 'string' ? args[0] : read(args[0], 'sql');
    const target = at > 0 && this.connections.traits.read(text).isRead && this.follow(pool).target;
    const copy = target && copyRead(args[0], at > 1 ? args[1] : undefined, ['sql']);
    const call = copy && this.protection.begin(target);
    if (!call) return query.apply(pool, args);

    const answer = args[at] as Callback;
    const borrow: PoolRead['borrow'] = (callback) =>
      this.askFor({ call }, () =>
        pool.getConnection((error, connection) => {
          const sendRead = (onRows: Callback): unknown => connection![method](...copy, onRows);
          callback(error, error ? undefined : this.borrowed(connection!, sendRead));
        }),
      );
    const first: ReadTry = { call };
    let hasEnded = false;
    const onResult: Callback = (error, ...results) => {
      // `execute` reports a lost connection twice.
      if (hasEnded) return;
      hasEnded = true;
      if (!error || !first.session) return answer(error, ...results);
      resendRead(
        { call, answer, borrow, mayBorrow: () => !pool._closed && !mayCrowdOut(pool) },
        error,
        first.session,
        this.watch,
      );
    };
    return this.askFor(first, () => query.apply(pool, args.with(at, onResult)));
  }

  /** A cluster has other nodes to try, so its pools hold no dial. */
  noteClusterNode(pool: Pool): void {
    this.pools.poolOf(pool).waiters.close();
  }

  /** Destroying a connection takes it from the pool, which then serves the next caller. */
  releaseConnection(pool: Pool, args: unknown[], release: Method<Pool>): unknown {
    const connection = args[0] as Connection;
    const followed = read(connection, '_pool') ? this.connections.of(connection) : undefined;
    if (!followed?.session.reasonToDrop) return release.apply(pool, args);
    followed.destroy();
    return read(connection, '_pool') ? release.apply(pool, args) : undefined;
  }

  /** The pool would report as its own the error of a dial that is under way only because it was held. */
  end(pool: Pool, args: unknown[], end: Method<Pool>): unknown {
    const { waiters } = this.pools.poolOf(pool);
    waiters.close();
    const [onEnd] = args as [(() => void) | undefined];
    return waiters.isInOutage ? end.call(pool, () => onEnd?.()) : end.apply(pool, args);
  }

  private askFor<Result>(attempt: ReadTry, getConnection: () => Result): Result {
    this.reading = attempt;
    try {
      return getConnection();
    } finally {
      this.reading = undefined;
    }
  }

  private borrowed(connection: Connection, sendRead: (callback: Callback) => void): BorrowedConnection {
    return {
      session: this.connections.of(connection)?.session,
      send: (sql, callback) => connection.query(sql, callback),
      sendRead,
      release: () => connection.release!(),
      destroy() {
        connection.destroy();
        connection.stream.destroy();
      },
    };
  }

  private follow(pool: Pool): SqlPool {
    const known = this.pools.poolOf(pool);
    known.target ??= this.connections.servers.targetOf(pool.config.connectionConfig);
    return known;
  }

  private notingConnection(attempt: ReadTry, answer: Callback): Callback {
    return (error, connection) => {
      if (!error) {
        attempt.session = this.connections.of(connection as Connection)?.session;
        attempt.call.noteSent();
      }
      answer(error, connection);
    };
  }
}

/** In a line of limited length, a resend could take the place of another request. */
function mayCrowdOut({ config, _allConnections, _freeConnections }: Pool): boolean {
  const isFull = config.connectionLimit > 0 && _allConnections.length >= config.connectionLimit;
  return config.queueLimit > 0 && isFull && _freeConnections.length === 0;
}

function takeFromLine({ _connectionQueue: line }: Pool, entry: Callback | undefined): Callback | undefined {
  for (let place = 0; entry && place < line.length; place++) {
    if (line.get(place) !== entry) continue;
    line.removeOne(place);
    return entry;
  }
  return undefined;
}
