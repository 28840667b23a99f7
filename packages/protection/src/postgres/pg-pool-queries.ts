import { AsyncResource } from 'node:async_hooks';
import { isObject, type Method } from '../../../platform/src/internal.js';
import type { Watch } from '../../../watchers/src/internal.js';
import { type BorrowedConnection, type PoolRead, resendRead } from '../sql/pool-read.js';
import { copyRead, type ReadArguments } from '../sql/read-arguments.js';
import type { PgClients } from './pg-clients.js';
import { type Callback, type Client, isSubmittable, type Pool, textOf } from './pg-internals.js';
import { type PgPools, withCallback } from './pg-pools.js';
import { failedReads } from './pg-statement.js';

/** The options that pg reads from a query's object, even if they are inherited. */
const OPTIONS = [
  'text',
  'name',
  'rowMode',
  'types',
  'binary',
  'rows',
  'queryMode',
  'portal',
  'query_timeout',
];

const ignore = (): undefined => undefined;

/** Sends a read of a `pg.Pool`'s own `query` again. Until it fails, nothing is kept of it but a copy of its arguments. */
export class PgPoolQueries {
  private known: { readonly query: Method<Pool>; readonly isPgsOwn: boolean } | undefined;

  constructor(
    private readonly pools: PgPools,
    private readonly clients: PgClients,
    private readonly watch: Watch,
  ) {}

  run(pool: Pool, args: unknown[], query: Method<Pool>): unknown {
    const config = args[0];
    if (typeof config === 'function' || isSubmittable(config)) return query.apply(pool, args);
    const given = typeof args[1] === 'function' ? args[1] : args[2];
    const values = args[1] === given ? undefined : args[1];
    const copy = this.clients.traits.read(textOf(config)).isRead
      ? copyRead(config, values, OPTIONS)
      : undefined;
    this.pools.isInPoolQuery = true;
    try {
      if (!copy) return query.apply(pool, args);
      if (given || pool.Promise !== Promise)
        return this.runWithCallback(pool, copy, given, (onResult) =>
          query.call(pool, config, values, onResult),
        );
      const result = this.isPgsOwn(query) ? promiseOf(pool, query, config, values) : query.apply(pool, args);
      // A native promise calls its handler in the caller's async context.
      return (result as Promise<unknown>).catch((error: unknown) => this.resendInPromise(pool, copy, error));
    } finally {
      this.pools.isInPoolQuery = false;
    }
  }

  /** A wrapper that the app put on it before us may count on getting a promise. */
  private isPgsOwn(query: Method<Pool>): boolean {
    if (this.known?.query !== query)
      this.known = { query, isPgsOwn: String(query).startsWith('query(text, values, cb)') };
    return this.known.isPgsOwn;
  }

  private runWithCallback(
    pool: Pool,
    copy: ReadArguments,
    given: unknown,
    send: (onResult: Callback) => unknown,
  ): unknown {
    const callersContext = new AsyncResource('BreakwaterCall');
    return withCallback(pool, given, (answer) =>
      send((error, result) => {
        if (!error) answer(error, result);
        else callersContext.runInAsyncScope(() => this.resend(pool, copy, error, answer));
      }),
    );
  }

  private async resendInPromise(pool: Pool, copy: ReadArguments, error: unknown): Promise<unknown> {
    // As pg does: the stack then leads to the app's code, and not to a socket.
    if (isObject(error)) Error.captureStackTrace(error);
    try {
      return await new Promise((resolve, reject) =>
        this.resend(pool, copy, error, (last, result) => (last ? reject(last) : resolve(result))),
      );
    } catch (last) {
      if (last !== error && isObject(last)) Error.captureStackTrace(last);
      throw last;
    }
  }

  /** A pool hears of a lost connection a tick before the statement does, which names the read. */
  private resend(pool: Pool, copy: ReadArguments, error: unknown, answer: Callback): void {
    process.nextTick(() => this.resendIfLost(pool, copy, error, answer));
  }

  private resendIfLost(pool: Pool, copy: ReadArguments, error: unknown, answer: Callback): void {
    const failed = failedReads.get(error as object);
    const call = failed?.sent.call;
    if (!failed || !call) return answer(error);
    // An app's own hook on its pool may read a tenant from the async context.
    const borrow: PoolRead['borrow'] = AsyncResource.bind((callback) =>
      this.pools.connectFor(call, pool, (poolError, client) =>
        callback(poolError, client && this.borrowed(client, copy)),
      ),
    );
    resendRead({ call, answer, borrow, mayBorrow: () => !pool.ending }, error, failed.session, this.watch);
  }

  private borrowed(client: Client, [config, values]: ReadArguments): BorrowedConnection {
    // A lost connection also fails the statement.
    client.on('error', ignore);
    const release = (error?: unknown): void => client.off('error', ignore).release!(error);
    return {
      session: this.clients.connectionOf(client).session,
      send: (sql, callback) => client.query(sql, undefined, callback),
      // A client reports success with `null`, and a pool with `undefined`.
      sendRead: (callback) =>
        client.query(config, values, (error, result) => callback(error ?? undefined, result)),
      release,
      destroy: release,
    };
  }
}

/** pg's own promise comes with a `catch`, and ours would make a third promise for each read. */
function promiseOf(pool: Pool, query: Method<Pool>, config: unknown, values: unknown): Promise<unknown> {
  let settle!: Callback;
  const result = new Promise((resolve, reject) => {
    settle = (error, rows) => (error ? reject(error) : resolve(rows));
  });
  query.call(pool, config, values, settle);
  return result;
}
