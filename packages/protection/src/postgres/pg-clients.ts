import type { AsyncContext } from '../../../ledger/src/internal.js';
import type { Method } from '../../../platform/src/internal.js';
import { whenSettled } from '../../../watchers/src/internal.js';
import type { ClientCall, Protection } from '../adapter/client-adapter.js';
import { type PooledConnection, SqlPools } from '../sql/sql-pools.js';
import { SqlSession } from '../sql/sql-session.js';
import { TraitsReader } from '../sql/statement-traits.js';
import {
  type Callback,
  type Client,
  isSubmittable,
  type QueryConfig,
  type Release,
  textOf,
} from './pg-internals.js';
import { PgStatement } from './pg-statement.js';
import { targetOf } from './pg-target.js';
import { Redial } from './redial.js';
import { replaceListener } from './replace-listener.js';

export interface PgConnection extends PooledConnection {
  readonly session: SqlSession;
  /** The latest statement, while it is unanswered. */
  statement: PgStatement | undefined;
  /** Its pool listens for its loss. */
  isAdopted: boolean;
  checkOut: CheckOut | undefined;
}

/** A connection that the app has taken and not yet given back. */
export interface CheckOut {
  readonly call: ClientCall;
  readonly release: Release;
  /** The connection was lost, and its pool has the slot back. */
  isReclaimed: boolean;
}

/** Protects each `pg.Client`, whoever pools it: holds its dial, follows its session, and lets its reads be cut. */
export class PgClients {
  readonly traits = new TraitsReader('postgres');
  private readonly pools: SqlPools;
  /** The prototypes that are wrapped. A pool may use a client of another class, whose statements go unseen. */
  readonly prototypes: object[] = [];

  constructor(
    private readonly protection: Protection,
    private readonly context: AsyncContext,
  ) {
    this.pools = SqlPools.of(protection);
  }

  connectionOf(client: Client): PgConnection {
    return (this.pools.connections.get(client) as PgConnection | undefined) ?? this.follow(client);
  }

  /** Called before the client dials. */
  prepareToConnect(client: Client): void {
    if (client._connecting || client._connected) return;
    const connection = this.connectionOf(client);
    const pool = (connection.pool = this.pools.dialing);
    const holder = connection.target && this.pools.holderOfDial(connection.target);
    if (holder) new Redial(client, client.connection!, holder, this.context).start();
    if (holder && pool) client.once('connect', () => pool.waiters.noteConnected());
  }

  query(client: Client, args: unknown[], query: Method<Client>): unknown {
    const config = args[0];
    const connection = this.connectionOf(client);
    const { target } = connection;
    if (!target || config == null) return query.apply(client, args);
    const statement = new PgStatement(this.protection, connection, target, this.traits.read(textOf(config)));
    if (isSubmittable(config)) {
      statement.end();
      return query.apply(client, args);
    }

    const given = typeof args[1] === 'function' ? args[1] : (args[2] ?? (config as QueryConfig).callback);
    try {
      if (typeof given !== 'function')
        return resultOf(statement, query.apply(client, args) as Promise<unknown>);
      statement.answer = given as Callback;
      const callback: Callback = (error, result) => statement.settle(error, result);
      return args[1] === undefined || args[1] === given
        ? query.call(client, config, callback)
        : query.call(client, config, args[1], callback);
    } catch (error) {
      statement.end(error);
      throw error;
    }
  }

  private follow(client: Client): PgConnection {
    const isWrapped = this.prototypes.some((prototype) =>
      Object.prototype.isPrototypeOf.call(prototype, client),
    );
    const target = isWrapped ? targetOf(client) : undefined;
    const session = new SqlSession(client._connecting === true || client._connected === true);
    const connection: PgConnection = {
      target,
      session,
      pool: undefined,
      statement: undefined,
      isAdopted: false,
      checkOut: undefined,
    };
    this.pools.connections.set(client, connection);
    if (!target) return connection;
    if (client._connected) this.protection.noteAnswer(target);
    replaceListener(client.connection!, 'readyForQuery', ({ status }: { readonly status?: string }) => {
      session.noteStatus(status !== 'I');
      this.protection.noteAnswer(target);
    });
    return connection;
  }
}

/** The promise for a statement that has no callback. */
function resultOf(statement: PgStatement, result: Promise<unknown>): unknown {
  if (!statement.sent) return whenSettled(result, (error) => statement.end(error));
  return new (result.constructor as PromiseConstructor)((resolve, reject) => {
    statement.answer = (error, rows) => (error ? reject(error) : resolve(rows));
    result.then(
      (rows) => statement.settle(undefined, rows),
      (error: unknown) => statement.settle(error),
    );
  });
}
