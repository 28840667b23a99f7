import type { EventEmitter } from 'node:events';
import { isObject } from '../../errors/verdict/thrown-value.js';
import { processWide } from '../../process/process-wide.js';
import { Activity } from '../ledger/activity.js';
import { type Dialect, SqlReader } from '../sql/read-sql.js';
import { type Finish, liftBar, SqlConnection } from '../sql/sql-connection.js';
import type { Method, WatchContext } from './watcher.js';

export type Callback = (error: unknown, ...results: unknown[]) => unknown;

/** One statement that a driver is about to send, or the reason why it must not. */
export interface Sending {
  readonly refusal?: Error;
  readonly finish?: Finish | undefined;
}

/** What the watchers of `pg` and `mysql2` share. */
export class SqlDriver {
  private readonly reader: SqlReader;
  /** A connection may outlive the app that first saw it. */
  private readonly connections = processWide('connections', () => new WeakMap<object, SqlConnection>());

  constructor(
    private readonly dialect: Dialect,
    private readonly context: WatchContext,
    /** Calls back when the connection has closed. */
    private readonly onClose: (handle: EventEmitter, listener: () => void) => void,
  ) {
    this.reader = new SqlReader(dialect);
  }

  send(handle: EventEmitter, text: unknown): Sending {
    const ledger = this.context.ledger();
    const statements = this.reader.read(text);
    const connection = this.connections.get(handle) ?? this.add(handle);
    const refusal = connection.refusalOf(statements, ledger);
    return refusal
      ? { refusal }
      : { finish: connection.send(statements, ledger, this.context.request()?.id) };
  }

  /** A driver calls back from its socket, which lives in the context of whoever opened it. */
  observe(callback: Callback, finish: Finish | undefined): Callback {
    return this.context.bind(callback, finish);
  }

  /** Follows a pool's wait for a connection, and gives that to the caller in the caller's own context. */
  checkOut(pool: object, args: unknown[], original: Method<object>): unknown {
    const ledger = this.context.ledger();
    const wait = ledger && new Activity(ledger, 'a wait for a connection', 'read');
    const end = (handle: unknown): unknown => {
      wait?.end();
      if (ledger && isObject(handle)) liftBar(handle, ledger);
      return handle;
    };
    const [callback] = args;
    if (typeof callback === 'function')
      return original.call(
        pool,
        this.context.bind(callback as Callback, (_error, handle) => end(handle)),
      );
    const result = original.apply(pool, args) as Promise<unknown>;
    return wait
      ? result.then(end, (error: unknown) => Promise.reject(error).finally(() => wait.end()))
      : result;
  }

  private add(handle: EventEmitter): SqlConnection {
    const connection = new SqlConnection(handle, this.dialect);
    this.connections.set(handle, connection);
    this.onClose(handle, () => connection.closed());
    return connection;
  }
}

/** Sends a statement whose driver may refuse its arguments at once. */
export function orFinish<Result>(finish: Finish | undefined, send: () => Result): Result {
  try {
    return send();
  } catch (error) {
    finish?.(error);
    throw error;
  }
}
