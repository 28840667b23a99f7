import type { EventEmitter } from 'node:events';
import type { Duplex, Readable } from 'node:stream';
import {
  type ClosableConnection,
  type FinishStatement,
  type Remote,
  toHostAndPort,
} from '../../../ledger/src/internal.js';
import { type Method, read, wrap } from '../../../platform/src/internal.js';
import { CLOSING, CONNECTING } from '../base/connection-steps.js';
import { markSocket } from '../base/known-sockets.js';
import { reportingThrow, type Outcome, whenSettled } from '../base/outcome.js';
import { RowWaits } from '../base/row-waits.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';
import { followPgSession } from './pg-session.js';
import { SqlDriver } from './sql-driver.js';

const REMOTE = Symbol('remote');

interface Client extends EventEmitter {
  [REMOTE]?: Remote;
  readonly connection?: EventEmitter & { readonly stream?: Duplex };
  end(callback: () => void): void;
}

interface QueryConfig {
  readonly text?: unknown;
  readonly cursor?: { readonly text?: unknown };
  readonly callback?: unknown;
  readonly submit?: unknown;
}

/** `pg` has no diagnostics channel, so its client and pool are wrapped, as tracing tools do. */
export const pgWatcher: Watcher = {
  name: 'pg',
  files: [
    {
      package: 'pg',
      majors: [8, 8],
      path: /^lib\/client\.js$/,
      watch(exports, watch) {
        const [client, pg] = [read(exports, 'prototype'), watch.stateOf(Pg)];
        watch.wrap<Client>(client, 'query', (self, args, query) => pg.query(self, args, query));
        watch.wrapAsStep(client, 'connect', CONNECTING, 'connecting');
        watch.wrap<Client>(client, '_connect', (self, args, connect) => {
          const opened = watch.context
            .marker()
            ?.noteConnecting?.((reason) => self.connection?.stream?.destroy(reason));
          if (opened) self.once('connect', opened).connection?.once('end', opened);
          return connect.apply(self, args);
        });
        watch.wrapAsStep(client, 'end', CLOSING, 'closing');
      },
    },
    {
      package: 'pg-pool',
      majors: [3, 3],
      path: /^index\.js$/,
      watch(exports, watch) {
        const { driver } = watch.stateOf(Pg);
        const pool = read(exports, 'prototype');
        watch.wrap(pool, 'connect', (self, args, connect) => driver.checkOut(self, args, connect));
        // A pool opens a connection for its next caller in the context of the one that gave one up.
        watch.wrap(pool, 'newClient', (self, args, open) => watch.context.hide(() => open.apply(self, args)));
      },
    },
  ],
};

class Pg {
  readonly driver: SqlDriver;

  constructor(private readonly watch: Watch) {
    this.driver = new SqlDriver(
      watch,
      'postgres',
      (client, session) => followPgSession(client as Client, session),
      (client) => closable(client as Client),
    );
  }

  query(client: Client, args: unknown[], query: Method<Client>): unknown {
    const config = args[0] as string | QueryConfig | undefined;
    if (config == null) return query.apply(client, args);
    markSocket(client.connection?.stream);
    const isSubmittable = typeof config !== 'string' && typeof config.submit === 'function';
    const finish = this.driver.send(
      client,
      typeof config === 'string' ? config : (config.text ?? config.cursor?.text),
      (client[REMOTE] ??= remoteOf(client)),
      isSubmittable,
    );
    const outcome: Outcome | undefined = finish && ((error) => finish(error));
    if (isSubmittable) {
      const rows = RowWaits.ofMethod(this.watch.context);
      return reportingThrow(finish && watchSubmittable(config, finish, rows), () =>
        query.apply(client, args),
      );
    }

    const callback = typeof args[1] === 'function' ? args[1] : (args[2] ?? (config as QueryConfig).callback);
    if (typeof callback !== 'function') {
      const result = reportingThrow(outcome, () => query.apply(client, args));
      return outcome ? whenSettled(result, outcome) : result;
    }
    const values = typeof args[1] === 'function' ? undefined : args[1];
    const observed = this.watch.context.bind(callback as Outcome, outcome);
    // In this place, pg does not leave the callback on an options object that the app may use again.
    return reportingThrow(outcome, () =>
      values === undefined
        ? query.call(client, config, observed)
        : query.call(client, config, values, observed),
    );
  }
}

function closable(client: Client): ClosableConnection {
  const close = (reason: unknown): void => {
    // After `end`, a closed socket raises no 'error' event, which might have no listener.
    client.end(() => undefined);
    client.connection?.stream?.destroy();
    // Knex would hand the client out until it hears of this.
    if (client.listenerCount('error') > 0) client.emit('error', reason);
  };
  return { abort: close, discard: close };
}

function remoteOf(client: Client): Remote {
  const setting = (name: string): unknown => read(client, 'connectionParameters', name);
  const hasOwnTimeout = Number(setting('statement_timeout')) > 0 || Number(setting('query_timeout')) > 0;
  return { kind: 'postgres', address: toHostAndPort(setting('host'), setting('port')), hasOwnTimeout };
}

/** A query object, such as a cursor, which the client feeds through these methods. Returns what ends it. */
function watchSubmittable(submittable: object, finish: FinishStatement, rows: RowWaits | undefined): Outcome {
  const endRows = rows && followRows(submittable, rows);
  const outcome: Outcome = (error) => {
    finish(error);
    endRows?.();
  };
  for (const name of ['handleError', 'handleReadyForQuery'])
    wrap(submittable, name, (self, args, handle) => {
      outcome(name === 'handleError' ? args[0] : undefined);
      return rows ? rows.inMethod(() => handle.apply(self, args)) : handle.apply(self, args);
    });
  return outcome;
}

/** A stream and a cursor are asked for their rows. Any other query is waited for until the returned function is called. */
function followRows(submittable: object, rows: RowWaits): (() => void) | undefined {
  const has = (method: string): boolean => typeof read(submittable, method) === 'function';
  const isStream = has('read') && has('pipe');
  if (isStream) rows.followStream(submittable as Readable);
  else rows.followEvents(submittable);
  if (!has('read')) {
    rows.begin();
    return () => rows.close();
  }
  if (!isStream) rows.followCalls(submittable, ['read', 'close']);
  return undefined;
}
