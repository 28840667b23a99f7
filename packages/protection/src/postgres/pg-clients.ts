import type { AsyncContext } from '../../../ledger/src/internal.js';
import type { Method } from '../../../platform/src/internal.js';
import { pgSessionOf, whenSettled } from '../../../watchers/src/internal.js';
import type { ClientCall, Protection } from '../adapter/client-adapter.js';
import { type PooledConnection, SqlPools } from '../sql/sql-pools.js';
import { SqlSession } from '../sql/sql-session.js';
import { type StatementTraits, TraitsReader } from '../sql/statement-traits.js';
import {
  type Callback,
  type Client,
  isSubmittable,
  type QueryConfig,
  type Release,
  textOf,
} from './pg-internals.js';
import { beginStatement, followStatement, type ProtectedConnection, THROWN } from './pg-statement.js';
import { targetOf } from './pg-target.js';
import { Redial } from './redial.js';
import { replaceListener } from './listeners.js';

export interface PgConnection extends PooledConnection {
  readonly session: SqlSession;
  /** How many of its statements have no result yet. */
  unanswered: number;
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

  connect(client: Client, args: unknown[], connect: Method<Client>): unknown {
    if (client._connecting || client._connected) return connect.apply(client, args);
    const connection = this.connectionOf(client);
    const pool = (connection.pool = this.pools.dialing);
    const holder = connection.target && this.pools.holderOfDial(connection.target);
    const result = connect.apply(client, args);
    if (holder && client._connecting) new Redial(client, client.connection!, holder, this.context).start();
    if (holder && pool) client.once('connect', () => pool.waiters.noteConnected());
    return result;
  }

  query(client: Client, args: unknown[], query: Method<Client>): unknown {
    const config = args[0];
    const connection = this.connectionOf(client);
    if (!isProtected(connection) || config == null) return query.apply(client, args);
    const traits = this.traits.read(textOf(config));
    if (isSubmittable(config)) {
      beginStatement(this.protection, connection, traits);
      connection.session.end(traits);
      return query.apply(client, args);
    }

    const given = typeof args[1] === 'function' ? args[1] : (args[2] ?? (config as QueryConfig).callback);
    if (typeof given !== 'function')
      return this.followPromise(connection, traits, query.apply(client, args) as Promise<unknown>);
    const callback = followStatement(this.protection, connection, traits, given as Callback);
    try {
      return args[1] === undefined || args[1] === given
        ? Reflect.apply(query, client, [config, callback])
        : Reflect.apply(query, client, [config, args[1], callback]);
    } catch (error) {
      callback(error, THROWN);
      throw error;
    }
  }

  /** Only a read that may be cut needs a promise that we can reject. */
  private followPromise(
    connection: ProtectedConnection,
    traits: StatementTraits,
    result: Promise<unknown>,
  ): unknown {
    const follow = (answer?: Callback): Callback =>
      followStatement(this.protection, connection, traits, answer);
    if (!connection.session.isLoneRead(traits)) return whenSettled(result, follow());
    return new (result.constructor as PromiseConstructor)((resolve, reject) => {
      const settle = follow((error, rows) => (error ? reject(error) : resolve(rows)));
      result.then((rows) => settle(undefined, rows), settle);
    });
  }

  private follow(client: Client): PgConnection {
    const isWrapped = this.prototypes.some((prototype) =>
      Object.prototype.isPrototypeOf.call(prototype, client),
    );
    const target = isWrapped ? targetOf(client) : undefined;
    const session = new SqlSession(
      pgSessionOf(client),
      client._connecting === true || client._connected === true,
    );
    const connection: PgConnection = {
      target,
      session,
      pool: undefined,
      unanswered: 0,
      isAdopted: false,
      checkOut: undefined,
    };
    this.pools.connections.set(client, connection);
    if (!target) return connection;
    if (client._connected) this.protection.noteAnswer(target);
    replaceListener(client, 'connect', () => this.protection.noteAnswer(target));
    return connection;
  }
}

const isProtected = (connection: PgConnection): connection is ProtectedConnection =>
  connection.target !== undefined;
