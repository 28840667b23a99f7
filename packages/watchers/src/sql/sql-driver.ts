import {
  type ClosableConnection,
  dependencyList,
  type FinishStatement,
  isWriting,
  CallSiteFinder,
  READ,
  type Remote,
  type RemoteCall,
  type Session,
  Step,
  type Statement,
} from '../../../ledger/src/internal.js';
import { isObject, type Method } from '../../../platform/src/internal.js';
import { CONNECTION_WAIT } from '../base/connection-steps.js';
import { reportingThrow, type Outcome, whenSettled } from '../base/outcome.js';
import { cursorSender } from '../base/row-waits.js';
import type { Watch } from '../base/watch.js';
import { SqlReader } from './parser/read-sql.js';
import type { Dialect } from './parser/tokenize.js';
import { sessionOf } from './sessions.js';

function both(
  first: FinishStatement | undefined,
  second: FinishStatement | undefined,
): FinishStatement | undefined {
  return first && second
    ? (error, status) => (first(error, status), second(error, status))
    : (first ?? second);
}

function callOf(
  remote: Remote,
  session: Session,
  statements: readonly Statement[],
  detail: unknown,
): RemoteCall {
  const statement = statements.length === 1 ? statements[0]! : (statements.find(isWriting) ?? READ);
  const transaction = session.isInTransaction ? session : undefined;
  return { remote, statement, detail, transaction, place: session.checkedOutAt };
}

/** What the watchers of SQL drivers share: a session for each connection, and the wait for one. */
export class SqlDriver {
  private readonly reader: SqlReader;
  private readonly callSites = new CallSiteFinder();

  constructor(
    private readonly watch: Watch,
    private readonly dialect: Dialect,
    /** Is called once for each connection. */
    private readonly follow?: (connection: object, session: Session) => void,
    private readonly closable?: (connection: object) => ClosableConnection,
  ) {
    this.reader = new SqlReader(dialect);
  }

  sessionOf(connection: object): Session {
    return sessionOf(connection, this.dialect, this.follow);
  }

  /** `remote` is missing for a database in this process. A cursor's waits are left to `RowWaits`. */
  send(connection: object, text: unknown, remote?: Remote, isCursor = false): FinishStatement | undefined {
    const session = this.sessionOf(connection);
    const statements = this.reader.read(text);
    const sender = this.watch.context.sender();
    const end = remote && dependencyList.recordCall(callOf(remote, session, statements, text), sender.caller);
    const finish = session.send(statements, isCursor ? cursorSender(sender) : sender);
    const tellMarker =
      this.closable && sender.marker?.noteStatement?.(String(text), this.closable(connection));
    return finish || tellMarker ? both(both(end, finish), tellMarker) : end;
  }

  /** Follows a pool's wait for a connection, and gives that to the caller in the caller's own context. */
  checkOut(pool: object, args: unknown[], original: Method<object>): unknown {
    const { context } = this.watch;
    const sender = context.sender();
    const { ledger, marker, caller } = sender;
    marker?.noteCheckOut?.();
    const wait = ledger && !ledger.isOnlyForWrites ? new Step(ledger, CONNECTION_WAIT, 'wait') : undefined;
    // A pool sends the statement from a callback of its own, where the stack has nothing of the app's.
    const place = typeof caller === 'string' ? undefined : this.callSites.find();
    const outcome: Outcome = (error, connection) => {
      wait?.finish(error);
      if (!isObject(connection)) return;
      const session = this.sessionOf(connection);
      session.checkedOutAt = place;
      if (this.dialect === 'mysql') session.checkOut(sender);
    };
    const [callback] = args;
    if (typeof callback === 'function')
      return reportingThrow(outcome, () => original.call(pool, context.bind(callback as Outcome, outcome)));
    const result = reportingThrow(outcome, () => original.apply(pool, args));
    return wait || place ? whenSettled(result, outcome) : result;
  }
}
