import { errorMonitor, type EventEmitter } from 'node:events';
import type { Duplex, Readable } from 'node:stream';
import { type ClosableConnection, type ServerStatus, toHostAndPort } from '../../../ledger/src/internal.js';
import { declaring, type Method, read, readInteger } from '../../../platform/src/internal.js';
import { CONNECTING } from '../base/connection-steps.js';
import { markSocket } from '../base/known-sockets.js';
import { reportingThrow, type Outcome } from '../base/outcome.js';
import { RowWaits } from '../base/row-waits.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';
import { SqlDriver } from './sql-driver.js';

interface Connection extends EventEmitter {
  readonly stream?: Duplex;
  readonly config?: { readonly socketPath?: string; readonly host?: string; readonly port?: number };
  destroy(): void;
}

/** One of mysql2's commands. It answers through `onResult` if it has one, and else through events. */
interface Command extends EventEmitter {
  onResult?: Outcome;
  readonly statement?: { readonly query?: string };
}

const MYSQL2 = { package: 'mysql2', majors: [2, 3] } as const;
const IN_TRANSACTION = 1;
const AUTOCOMMIT = 2;

/** mysql2's channel does not say which connection a statement is on, so the connection is wrapped. */
export const mysql2Watcher: Watcher = {
  name: 'mysql2',
  files: [
    {
      ...MYSQL2,
      path: /^lib\/connection\.js$/,
      watch(exports, watch) {
        const [connection, mysql] = [declaring(read(exports, 'prototype'), 'query'), watch.stateOf(Mysql)];
        watch.wrap<Connection>(connection, ['query', 'execute'], (...call) => mysql.sendStatement(...call));
        watch.wrap<Connection>(connection, 'addCommand', (...call) => mysql.addCommand(...call));
        watch.wrap<Connection>(connection, 'pause', (self, args, pause) => {
          mysql.rowsOn(self)?.forEach((rows) => rows.end());
          return pause.apply(self, args);
        });
        watch.wrap<Connection>(connection, 'resume', (self, args, resume) => {
          mysql.rowsOn(self)?.forEach((rows) => rows.begin());
          return resume.apply(self, args);
        });
        watch.wrap<Connection>(connection, 'write', (self, args, write) => {
          markSocket(self.stream);
          return write.apply(self, args);
        });
      },
    },
    {
      ...MYSQL2,
      path: /^lib\/commands\/(query|execute)\.js$/,
      watch(exports, watch) {
        watch.wrap<Command>(read(exports, 'prototype'), 'stream', (command, args, stream) =>
          watch.stateOf(Mysql).followStream(command, stream.apply(command, args) as Readable),
        );
      },
    },
    {
      ...MYSQL2,
      path: /^lib\/pool\.js$/,
      watch(exports, watch) {
        const { driver } = watch.stateOf(Mysql);
        const pool = declaring(read(exports, 'prototype'), 'getConnection');
        watch.wrap(pool, 'getConnection', (...call) => driver.checkOut(...call));
      },
    },
  ],
};

class Mysql {
  readonly driver: SqlDriver;
  /** By connection, what waits for a command that has no callback to tell of a lost connection. */
  private readonly unanswered = new WeakMap<object, Set<Outcome>>();
  /** By connection, the statements whose rows the app takes as events. It pauses the connection to work on one. */
  private readonly emitting = new WeakMap<object, Set<RowWaits>>();
  /** For a statement that is read as a stream. A pool's is one before it has a connection. */
  private readonly streamed = new WeakSet<Command>();
  private readonly stopsOfEvents = new WeakMap<Command, () => void>();
  private isSending = false;

  constructor(private readonly watch: Watch) {
    this.driver = new SqlDriver(
      watch,
      'mysql',
      (connection, session) => (connection as Connection).stream?.once('close', () => session.closed()),
      (connection) => closable(connection as Connection),
    );
  }

  sendStatement(connection: Connection, args: unknown[], send: Method<Connection>): unknown {
    const [first] = args;
    const given = typeof read(first, 'emit') === 'function' ? (first as Command) : undefined;
    const text = typeof first === 'string' ? first : (given?.statement?.query ?? read(first, 'sql'));
    const { socketPath, host, port } = connection.config ?? {};
    const remote = {
      kind: 'mysql',
      address: toHostAndPort(socketPath ?? host, port),
      hasOwnTimeout: Number(read(first, 'timeout')) > 0,
    };
    const at = args.findLastIndex((each) => typeof each === 'function');
    const callback = given ? given.onResult : (args[at] as Outcome | undefined);
    const finish = this.driver.send(connection, text, remote, !callback);
    const outcome: Outcome | undefined =
      finish && ((error, result) => finish(error, error ? undefined : mysqlStatusOf(connection, result)));

    if (callback && given) given.onResult = this.watch.context.bind(callback, outcome);
    else if (callback) args[at] = this.watch.context.bind(callback, outcome);
    const wasSending = this.isSending;
    this.isSending = true;
    try {
      const command = reportingThrow(outcome, () => send.apply(connection, args)) as Command | undefined;
      if (!callback && outcome) this.followEvents(connection, command, outcome);
      if (!callback && command) this.followRows(connection, command);
      return command;
    } finally {
      this.isSending = wasSending;
    }
  }

  /** What reaches the queue by another way: a statement that the app prepared itself, a handshake, a ping. */
  addCommand(connection: Connection, args: unknown[], add: Method<Connection>): unknown {
    const command = args[0] as Command;
    const type = command.constructor.name;
    if (this.isSending || type === 'Query') return add.apply(connection, args);
    if (command.statement?.query !== undefined) return this.sendStatement(connection, args, add);
    // The server rolls back, and turns autocommit on again.
    if (type === 'ChangeUser' || type === 'ResetConnection') this.driver.sessionOf(connection).reset();
    const step = /^(ClientHandshake|ChangeUser|ResetConnection|Prepare|Ping)$/.test(type)
      ? this.watch.step(CONNECTING, 'connecting')
      : undefined;
    if (step) this.followEvents(connection, command, (error) => step.finish(error));
    return add.apply(connection, args);
  }

  rowsOn(connection: Connection): Set<RowWaits> | undefined {
    return this.emitting.get(connection);
  }

  followStream(command: Command, stream: Readable): Readable {
    this.streamed.add(command);
    this.stopsOfEvents.get(command)?.();
    RowWaits.ofMethod(this.watch.context)?.followStream(stream);
    return stream;
  }

  private followRows(connection: Connection, command: Command): void {
    const rows = RowWaits.ofMethod(this.watch.context);
    if (!rows || this.streamed.has(command)) return;
    const emitting = this.emitting.get(connection) ?? new Set();
    const stop = (): void => {
      emitting.delete(rows);
      rows.close();
    };
    this.emitting.set(connection, emitting.add(rows));
    this.stopsOfEvents.set(command, stop);
    this.followEvents(connection, command, stop);
    rows.followEvents(command);
    rows.begin();
  }

  private followEvents(connection: Connection, command: Command | undefined, outcome: Outcome): void {
    if (!command) return outcome(new Error('The connection is closed'));
    const waiting = this.unanswered.get(connection) ?? this.followLoss(connection);
    let result: unknown;
    const end: Outcome = (error) => waiting.delete(end) && outcome(error, result);
    waiting.add(end);
    command.on('result', (each: unknown) => (result = each));
    command.once(errorMonitor, end).prependOnceListener('end', () => end(undefined));
  }

  private followLoss(connection: Connection): Set<Outcome> {
    const waiting = new Set<Outcome>();
    const lose = (error: unknown): void => waiting.forEach((end) => end(error));
    connection.on(errorMonitor, lose);
    connection.stream?.on(errorMonitor, lose).once('close', () => lose(new Error('The connection closed')));
    this.unanswered.set(connection, waiting);
    return waiting;
  }
}

/** mysql2's own `destroy` would leave a waiting statement without an answer for ever. */
function closable(connection: Connection): ClosableConnection {
  return { abort: (reason) => connection.stream?.destroy(reason), discard: () => connection.destroy() };
}

/** Older versions have it only on the result of a write. */
export function mysqlStatusOf(connection: object, result: unknown): ServerStatus | undefined {
  const header = read(result, 'constructor', 'name') === 'ResultSetHeader' ? result : connection;
  const flags = readInteger(header, 'serverStatus');
  if (flags === undefined) return undefined;
  return {
    isInTransaction: (flags & IN_TRANSACTION) !== 0,
    isAutocommitOff: (flags & AUTOCOMMIT) === 0,
    hasWarnings: Number(read(Array.isArray(result) ? result.at(-1) : result, 'warningStatus')) > 0,
  };
}
