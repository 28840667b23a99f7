import type { AsyncContext } from '../../../ledger/src/internal.js';
import { type Method, read } from '../../../platform/src/internal.js';
import { type Outcome, reportingThrow, whenSettled } from '../../../watchers/src/internal.js';
import type { ClientCall, Protection, Target } from '../adapter/client-adapter.js';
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
import { targetOf } from './pg-target.js';
import { Redial } from './redial.js';
import { replaceListener } from './replace-listener.js';

export interface PgConnection extends PooledConnection {
  readonly session: SqlSession;
  /** The call of a pool's own `query`, which the next statement belongs to. */
  poolCall: ClientCall | undefined;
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
    const [config] = args;
    const connection = this.connectionOf(client);
    const { target, session, poolCall } = connection;
    if (!target || config == null) return query.apply(client, args);
    connection.poolCall = undefined;
    const traits = this.traits.read(textOf(config));
    const isLoneRead = session.begin(traits);
    if (traits.setsState) this.protection.begin(target)?.noteSessionState();
    if (isSubmittable(config)) {
      session.end(traits);
      return query.apply(client, args);
    }

    const call = isLoneRead ? (poolCall ?? this.protection.begin(target)) : undefined;
    const outcome = this.outcomeOf(connection, target, traits);
    const given = typeof args[1] === 'function' ? args[1] : (args[2] ?? (config as QueryConfig).callback);
    if (typeof given === 'function') {
      const values = typeof args[1] === 'function' ? undefined : args[1];
      return awaitReply(call, session, outcome, given as Callback, (callback) =>
        values === undefined
          ? query.call(client, config, callback)
          : query.call(client, config, values, callback),
      );
    }
    const result = reportingThrow(outcome, () => query.apply(client, args)) as Promise<unknown>;
    if (!call) return whenSettled(result, outcome);
    return new (result.constructor as PromiseConstructor)((resolve, reject) => {
      const settle: Callback = (error, rows) => (error ? reject(error) : resolve(rows));
      awaitReply(call, session, outcome, settle, (callback) =>
        result.then((rows) => callback(undefined, rows), callback),
      );
    });
  }

  private outcomeOf(connection: PgConnection, target: Target, traits: StatementTraits): Outcome {
    const { session } = connection;
    let hasEnded = false;
    return (error) => {
      if (hasEnded) return;
      hasEnded = true;
      if (error && connection.pool && !session.holdsLockOrListens && this.spoils(error, target, session))
        session.markUnusable(error as Error);
      session.end(traits);
    };
  }

  /** The server closes the connection after a FATAL error, and the pool may hand it out before that is heard. */
  private spoils(error: unknown, target: Target, session: SqlSession): boolean {
    const call = this.protection.begin(target);
    return !!call && (read(error, 'severity') === 'FATAL' || call.dropsConnection(error, session));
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
      poolCall: undefined,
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

/**
 * Sends a statement, and answers the caller early if the rules cut it. As with pg's `query_timeout`, the connection
 * stays open, since it may be the app's only one. A pool drops it when it is given back.
 */
function awaitReply(
  call: ClientCall | undefined,
  session: SqlSession,
  outcome: Outcome,
  answer: Callback,
  send: (callback: Callback) => unknown,
): unknown {
  let wasCut = false;
  const endWait = call?.wait('read', (error) => {
    wasCut = true;
    session.markUnusable(error as Error);
    answer(error);
  });
  const end: Outcome = (error) => {
    endWait?.();
    outcome(error);
  };
  return reportingThrow(end, () =>
    send((error, ...results) => {
      end(error);
      if (!wasCut) answer(error, ...results);
    }),
  );
}
