import { judge } from '../../errors/classify/classify.js';
import { SystemException } from '../../errors/exceptions/system.exception.js';
import { readInteger } from '../../errors/verdict/thrown-value.js';
import { DriverCall, mayHaveRun } from '../ledger/driver-call.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Dialect, SqlStatement } from './read-sql.js';
import { Transaction } from './transaction.js';

/** Told how a statement ended: with no error, or with the driver's. */
export type Finish = (error: unknown) => void;

/** Follows one connection's transactions, and enters its statements in the ledger of whoever sends them. */
export class SqlConnection {
  transaction: Transaction | undefined;
  /** With MySQL's autocommit off, any statement begins a transaction. */
  private isManual = false;

  constructor(
    /** The driver's own object. */
    private readonly handle: object,
    private readonly dialect: Dialect,
  ) {}

  /** The one time that a watcher interferes: the error for a statement that must not be sent. */
  refusalOf(statements: readonly SqlStatement[], ledger: Ledger | undefined): Error | undefined {
    if (!ledger?.isBarred || !this.mustRefuse(statements, ledger)) return undefined;
    return new SystemException(
      'ATTEMPT_ABANDONED',
      "The statement was not sent: its method had timed out or been aborted in its caller's transaction",
      { retryable: false, delivery: 'not-sent' },
    );
  }

  /** `undefined` if there is no need to tell how they ended. */
  send(
    statements: readonly SqlStatement[],
    ledger: Ledger | undefined,
    requestId: string | undefined,
  ): Finish | undefined {
    if (statements.length === 1) return this.sendOne(statements[0]!, ledger, requestId, false);
    const finishes = statements.flatMap(
      (statement) => this.sendOne(statement, ledger, requestId, true) ?? [],
    );
    return (error) => finishes.forEach((finish) => finish(error));
  }

  /** The server rolls back whatever was open. It stays noted, so that the errors which follow are known as its own. */
  closed(): void {
    this.transaction?.lose();
  }

  private mustRefuse(statements: readonly SqlStatement[], ledger: Ledger): boolean {
    const { handle, transaction } = this;
    const { chain } = ledger;
    const startsWork = !transaction && statements.some(({ kind }) => kind === 'write' || kind === 'begin');
    if (startsWork && chain.some(({ isStranded }) => isStranded)) return true;
    if (!chain.some(({ barred }) => barred?.has(handle))) return false;
    // A transaction of its own is whole or nothing, on whichever connection.
    const beginsOwn = !transaction && statements[0]?.kind === 'begin';
    if (beginsOwn) liftBar(handle, ledger);
    return !beginsOwn;
  }

  private sendOne(
    statement: SqlStatement,
    ledger: Ledger | undefined,
    requestId: string | undefined,
    isOneOfSeveral: boolean,
  ): Finish | undefined {
    const { kind } = statement;
    const endsManual = kind === 'autocommit-on' && this.isManual;
    if (kind === 'commit' || endsManual) {
      this.isManual &&= !endsManual;
      return this.end(ledger, 'commit', isOneOfSeveral);
    }
    if (kind === 'rollback') return this.end(ledger, 'rollback', isOneOfSeveral);
    if (kind === 'autocommit-off') this.isManual = true;
    else if (kind === 'begin' || this.isManual)
      this.transaction ??= new Transaction(this.handle, ledger, requestId);

    const { transaction } = this;
    if (transaction && kind !== 'lasting-write')
      return this.sendIn(transaction, statement, ledger, isOneOfSeveral);
    if (!ledger) return undefined;
    const entry = new DriverCall(ledger, statement.seen, kind === 'write' || kind === 'lasting-write');
    // What came before the statement that failed, or before that point of a procedure, may stand.
    const mayBePartial = isOneOfSeveral || statement.seen === 'a CALL' || statement.seen === 'a DO';
    return (error) => entry.finish(error, mayBePartial);
  }

  private sendIn(
    transaction: Transaction,
    { kind, seen }: SqlStatement,
    ledger: Ledger | undefined,
    isOneOfSeveral: boolean,
  ): Finish {
    transaction.hasWrites ||= kind === 'write';
    const entry = ledger && new DriverCall(ledger, seen, false);
    const leave = ledger && transaction.visit(ledger, kind === 'write' ? seen : undefined);
    return (error) => {
      leave?.(!error || isOneOfSeveral || mayHaveRun(error));
      if (error) this.fail(transaction, error);
      else if (kind === 'rollback-to-savepoint') transaction.isBroken = transaction.isLost;
      entry?.finishInTransaction(error);
    };
  }

  private fail(transaction: Transaction, error: unknown): void {
    const { category, delivery } = judge(error);
    // A lock wait that timed out ends a MySQL transaction only under one server setting, which is not known here.
    const isConflict = category === 'transaction-conflict';
    transaction.isBroken ||=
      this.dialect === 'postgres' ||
      isConflict ||
      delivery === 'unknown' ||
      readInteger(error, 'errno') === LOCK_WAIT_TIMEOUT;
    if (this.dialect === 'postgres' || readInteger(error, 'errno') !== DEADLOCK) return;
    // MySQL has rolled it back, and commits each further statement alone.
    transaction.undo();
    if (this.transaction === transaction) this.transaction = undefined;
  }

  private end(
    ledger: Ledger | undefined,
    how: 'commit' | 'rollback',
    isOneOfSeveral: boolean,
  ): Finish | undefined {
    const { transaction } = this;
    this.transaction = undefined;
    const commits = how === 'commit' && transaction?.isLost === false;
    if (!commits) transaction?.undo();
    const entry =
      ledger && new DriverCall(ledger, `a ${how.toUpperCase()}`, commits && transaction.hasWrites);
    return (error) => {
      const isCommitted = commits && (!error || isOneOfSeveral || mayHaveRun(error));
      if (isCommitted) transaction.commit();
      else transaction?.undo();
      if (isCommitted && transaction.hasWrites) entry?.wrote();
      const didNothing = how === 'rollback' || (transaction && !(isCommitted && transaction.hasWrites));
      entry?.finishInTransaction(didNothing ? error : undefined);
    };
  }
}

const LOCK_WAIT_TIMEOUT = 1205;
const DEADLOCK = 1213;

/** A connection that a pool has handed to the attempt is in no caller's transaction any more. */
export function liftBar(handle: object, ledger: Ledger): void {
  if (ledger.isBarred) for (const { barred } of ledger.chain) barred?.delete(handle);
}
