import { runInScope } from '../../../core/src/internal.js';
import { isReadOnlyRefusal } from '../../../errors/src/internal.js';
import { READ } from '../../../ledger/src/internal.js';
import type { Watch } from '../../../watchers/src/internal.js';
import type { ClientCall } from '../adapter/client-adapter.js';
import type { SqlSession } from './sql-session.js';

type Callback = (error: unknown, ...results: unknown[]) => void;

/** A connection that is taken from the pool for the copy of a read. */
export interface BorrowedConnection {
  readonly session: SqlSession | undefined;
  send(sql: string, callback: Callback): void;
  sendRead(callback: Callback): void;
  release(): void;
  /** Closes it, which ends its transaction. */
  destroy(error: unknown): void;
}

/** What a driver does to send a read of its pool's own `query` again. */
export interface PoolRead {
  readonly call: ClientCall;
  readonly answer: Callback;
  /** False if the pool has ended, or has no room for a resend. */
  mayBorrow(): boolean;
  borrow(callback: (error: unknown, connection?: BorrowedConnection) => void): void;
}

const hasState = (session: SqlSession): boolean => session.hasState || session.isInTransaction;

/**
 * Sends a failed read again, if the rules allow it. Its text cannot show that a view or a policy writes, so the
 * copy runs in a READ ONLY transaction. If the server refuses it there, the caller gets the first error.
 */
export function resendRead(read: PoolRead, error: unknown, session: SqlSession, watch: Watch): void {
  function afterFailure(lastError: unknown, hasSessionState: boolean): void {
    const fail = (): void => read.answer(lastError);
    const retry = (): void => (read.mayBorrow() ? borrow(fail) : fail());
    if (!read.mayBorrow() || !read.call.resend({ error: lastError, hasSessionState }, { retry, fail }))
      fail();
  }

  /** The pool may have ended, or the caller itself may hold its last connection, so the wait has a limit. */
  function borrow(fail: () => void): void {
    let hasGivenUp = false;
    const stopLimit = read.call.limitWait(() => {
      hasGivenUp = true;
      fail();
    });
    read.borrow((poolError, connection) => {
      stopLimit();
      if (hasGivenUp) connection?.release();
      else onBorrowed(poolError, connection);
    });
  }

  function onBorrowed(poolError: unknown, connection?: BorrowedConnection): void {
    if (!connection) return read.answer(poolError);
    const { session: next } = connection;
    // The copy ends with a ROLLBACK or a close, which must not end anything of the app's.
    if (!next || next.isInTransaction || next.holdsLockOrListens) {
      connection.release();
      return read.answer(error);
    }
    const hadState = hasState(next);
    sendCopy(read.call, connection, watch, (copyError, ...results) => {
      if (!copyError) read.answer(copyError, ...results);
      else if (isReadOnlyRefusal(copyError)) read.answer(error);
      else afterFailure(copyError, hadState);
    });
  }

  afterFailure(error, hasState(session));
}

/** The transaction is ours, so it runs outside the caller's context. The caller's ledger sees one read. */
function sendCopy(call: ClientCall, connection: BorrowedConnection, watch: Watch, onEnd: Callback): void {
  const step = watch.step(READ, 'read');
  const answer = watch.context.bind(onEnd);
  let hasEnded = false;
  const end = (fault: unknown, outcome: Parameters<Callback> = [fault]): void => {
    if (hasEnded) return;
    hasEnded = true;
    endWait();
    if (fault) connection.destroy(fault);
    else connection.release();
    step?.finish(outcome[0]);
    answer(...outcome);
  };
  const endWait = call.wait('read', (error) => end(error));
  const ifSucceeded =
    (next: Callback): Callback =>
    (error, ...results) => {
      if (error) end(error);
      else if (!hasEnded) next(error, ...results);
    };
  const rollBack: Callback = (...rows) => connection.send('ROLLBACK', (error) => end(error, rows));
  const sendRead = (): void => connection.sendRead(ifSucceeded(rollBack));
  runInScope(undefined, () => connection.send('START TRANSACTION READ ONLY', ifSucceeded(sendRead)));
}
