import {
  dependencyList,
  isWriting,
  type Ledger,
  type StepMarker,
  CallSiteFinder,
  READ,
  Session,
  Step,
  toHostAndPort,
} from '../../../ledger/src/internal.js';
import { now } from '../../../platform/src/internal.js';
import { CONNECTION_WAIT } from '../base/connection-steps.js';
import { markSocket } from '../base/known-sockets.js';
import { cursorSender } from '../base/row-waits.js';
import type { TraceHandler, Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';
import { SqlReader } from './parser/read-sql.js';
import { PostgresJsCursors } from './postgres-js-cursors.js';
import { DAMAGE } from './sessions.js';

interface Trace {
  readonly query?: string | null;
  /** Known only once the statement has been written. */
  readonly connection: number | null;
  readonly firstByte?: number | null;
  readonly error?: unknown;
  readonly host?: string;
  readonly port?: number;
}

/** Version 4 and later, through its channels. It is listed from its first statement on. */
export const postgresJsWatcher: Watcher = {
  name: 'postgres.js',
  start(watch) {
    const postgres = new PostgresJs(watch);
    watch.follow<Trace>('postgres:query', { hides: true }, (trace) => postgres.sendStatement(trace));
    watch.follow<Trace>('postgres:transaction', { hides: false }, (trace) =>
      postgres.beginTransaction(trace),
    );
    watch.follow('postgres:connect', { hides: true }, () => {
      let isConnecting = true;
      return { marker: claimingWhile(() => isConnecting), end: () => void (isConnecting = false) };
    });
  },
};

/** postgres.js exposes no socket, so each one that it writes to is marked as known. Later the app's own callbacks may run in that context. */
function claimingWhile(isSending: () => boolean): StepMarker {
  return {
    accountsFor(socket) {
      if (isSending()) markSocket(socket);
      return true;
    },
  };
}

/** postgres.js tells the connection only at a statement's end, so that is when its transaction is worked out. */
class PostgresJs {
  private readonly places = new CallSiteFinder();
  private readonly reader = new SqlReader('postgres');
  /** Only those with an open transaction. */
  private readonly sessions = new Map<number | null, Session>();
  /** By attempt, its transactions that wait for a connection. */
  private readonly waits = new WeakMap<Ledger, Map<Trace, Step>>();

  private readonly cursors: PostgresJsCursors;

  constructor(private readonly watch: Watch) {
    this.cursors = new PostgresJsCursors(watch);
  }

  sendStatement(trace: Trace): TraceHandler {
    const method = this.watch.context.sender();
    const rows = this.cursors.starting;
    const sender = rows ? cursorSender(method) : method;
    const inFlight = sender.ledger && new Step(sender.ledger, READ, 'read');
    if (method.ledger) this.endWaits(method.ledger, ({ connection }) => connection !== null);
    const recordCall = this.recordAtEnd(trace);
    const end = (): void => {
      recordCall();
      const session = this.sessions.get(trace.connection) ?? new Session(DAMAGE.postgres);
      // With no connection it was never sent.
      session.send(trace.connection === null ? [READ] : this.reader.read(trace.query), sender)?.(trace.error);
      if (session.isInTransaction) this.sessions.set(trace.connection, session);
      else this.sessions.delete(trace.connection);
      inFlight?.end();
      rows?.close();
    };

    return { end, marker: claimingWhile(() => !trace.error && trace.firstByte === null) };
  }

  beginTransaction(trace: Trace): TraceHandler {
    const ledger = this.watch.context.ledger();
    if (ledger) {
      const waits = this.waits.get(ledger) ?? new Map<Trace, Step>();
      this.waits.set(ledger, waits.set(trace, new Step(ledger, CONNECTION_WAIT, 'wait')));
    }
    const end = (): void => {
      if (ledger) this.endWaits(ledger, (each) => each === trace);
      // It is still open only if its connection was lost.
      const lost = trace.error ? this.sessions.get(trace.connection) : undefined;
      lost?.closed();
      lost?.reset();
      if (lost) this.sessions.delete(trace.connection);
    };
    return { end };
  }

  /** Its server and its text are known only at its end, which is too late for a rehearsal's fault. */
  private recordAtEnd(trace: Trace): () => void {
    const [caller, startedAt] = [this.watch.context.caller(), now()];
    const place = typeof caller === 'string' ? undefined : this.places.find();
    return () => {
      if (!trace.host) return;
      const statements = this.reader.read(trace.query);
      const remote = { kind: 'postgres.js', address: toHostAndPort(trace.host, trace.port) };
      const statement = statements.find(isWriting) ?? statements[0] ?? READ;
      const transaction = this.sessions.get(trace.connection);
      dependencyList.recordCall(
        { remote, statement, detail: trace.query, transaction, place, startedAt },
        caller,
      )?.(trace.error);
    };
  }

  private endWaits(ledger: Ledger, isOver: (trace: Trace) => boolean): void {
    const waits = this.waits.get(ledger);
    for (const [trace, wait] of waits ?? []) if (isOver(trace) && waits?.delete(trace)) wait.end();
  }
}
