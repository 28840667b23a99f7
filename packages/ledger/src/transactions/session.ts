import { classifyFully } from '../../../errors/src/internal.js';
import { hazardOf } from '../record/hazard.js';
import type { Ledger } from '../record/ledger.js';
import { mayHaveRun, Step } from '../record/step.js';
import type { Statement } from './statement.js';
import { type Sender, Transaction } from './transaction.js';

/** What a failed statement does to its transaction. */
export type TransactionDamage = 'none' | 'broken' | 'undone';

/** The transaction status that the server reports after a statement. */
export interface ServerStatus {
  readonly isInTransaction: boolean;
  readonly isAutocommitOff?: boolean;
  /** MySQL warns at a ROLLBACK that could not undo a write, as to a MyISAM table. */
  readonly hasWarnings?: boolean;
}

/** Gets the result of a statement: with no error, or with the driver's. */
export type FinishStatement = (error: unknown, status?: ServerStatus) => void;

const wasNeverSent = (error: unknown): boolean => classifyFully(error).delivery === 'not-sent';

/** Follows the transactions of one connection, and enters its statements in the ledger of whoever sends them. */
export class Session {
  /** Where the app took the connection from its pool, if that was looked for. */
  checkedOutAt: string | undefined;
  /** Whether the last status that was noted had a transaction. */
  isOpenOnServer = false;
  private transaction: Transaction | undefined;
  /** One that the server has rolled back, until the app has sent its own ROLLBACK. */
  private undone: Transaction | undefined;
  /** Whoever turned MySQL's autocommit off owns every transaction that follows. */
  private manualOwner: Sender | undefined;
  private unfinished = 0;
  /** The server's status, if it came before the result of the last statement. */
  private status: ServerStatus | undefined;

  constructor(private readonly damageOf: (error: unknown) => TransactionDamage) {}

  get isInTransaction(): boolean {
    return this.transaction !== undefined;
  }

  /** `undefined` if there is no need to tell how they ended. */
  send(statements: readonly Statement[], sender: Sender): FinishStatement | undefined {
    const [first] = statements;
    const isAlone = statements.length === 1;
    this.status = undefined;
    const { ledger } = sender;
    const isIgnored =
      first?.kind === 'read' ? !ledger || ledger.isOnlyForWrites : first?.kind === 'write' && !ledger;
    if (isAlone && isIgnored && !this.transaction) return undefined;

    const finishes = statements.map((statement) => this.sendOne(statement, sender, isAlone));
    // With no status from the server, the statement is assumed to have committed.
    const setsAutocommit = statements.some(({ kind }) => kind === 'set-autocommit');
    let isFinished = false;
    this.unfinished += 1;
    return (error, status = error ? undefined : this.status) => {
      if (isFinished) return;
      isFinished = true;
      this.unfinished -= 1;
      for (const finish of finishes) finish(error, status);
      if (status) this.heed(status, sender);
      else if (setsAutocommit) this.heed({ isInTransaction: false }, sender);
    };
  }

  /** For a driver that reports the status separately from the results. */
  noteStatus(status: ServerStatus): void {
    this.status = status;
    this.isOpenOnServer = status.isInTransaction;
    if (status.isInTransaction !== this.isInTransaction)
      this.heed(status, { ledger: undefined, context: {} });
  }

  /** The server knows better than the text: MySQL commits by itself before many statements. */
  private heed({ isInTransaction, isAutocommitOff = false }: ServerStatus, sender: Sender): void {
    if (this.unfinished > 0) return;
    const { transaction } = this;
    const wasManual = this.manualOwner !== undefined;
    this.manualOwner = isAutocommitOff ? (this.manualOwner ?? sender) : undefined;
    if (isInTransaction) (this.transaction ??= unseenTransaction(this.manualOwner ?? sender)).open();
    else if (transaction && !(wasManual && isAutocommitOff && !transaction.firstWrite)) {
      if (transaction.firstWrite) sender.ledger?.note(hazardOf('write', transaction.firstWrite));
      this.detach(sender.ledger)?.commit();
    }
    this.prepareManualTransaction();
  }

  /** A pool has handed the connection to someone else. */
  checkOut(sender: Sender): void {
    if (!this.manualOwner || this.transaction?.firstWrite) return;
    this.detach(undefined)?.undo();
    this.manualOwner = sender;
    this.prepareManualTransaction();
  }

  /** The session starts afresh on the same connection. */
  reset(): void {
    this.manualOwner = undefined;
    this.detach(undefined)?.undo();
  }

  /** The server rolls back whatever was open. It stays noted, so that the errors which follow are known as its own. */
  closed(): void {
    this.manualOwner = undefined;
    this.transaction?.lose();
  }

  private sendOne(statement: Statement, sender: Sender, isAlone: boolean): FinishStatement {
    const { kind } = statement;
    if (kind === 'commit' || kind === 'early-commit' || kind === 'rollback')
      return this.sendEnd(statement, sender.ledger, isAlone);
    if (kind === 'begin') return this.sendBegin(statement, sender, isAlone);

    const { transaction } = this;
    const { ledger } = sender;
    const isLasting = kind === 'lasting-write' || kind === 'may-commit';
    const isWrite = isLasting || kind === 'write';
    const step =
      ledger && new Step(ledger, statement, isLasting || (isWrite && !transaction) ? 'write' : 'read');
    if (kind !== 'set-autocommit') transaction?.open();
    if (ledger) transaction?.beginStatement(ledger);
    if (isWrite) ledger?.noteWriteBegun();
    // Noted now, since a COMMIT may be queued right behind it.
    if (isWrite && transaction) transaction.firstWrite ??= statement;

    return (error) => {
      const mayBePartial = !isAlone || kind === 'may-commit';
      const mayStand = isWrite && (!error || mayHaveRun(error) || (mayBePartial && !wasNeverSent(error)));
      // One that succeeds after the server has rolled the transaction back has committed alone.
      const isUndoable = transaction !== undefined && !isLasting && (!!error || !transaction.isUndone);
      if (ledger) transaction?.endStatement(ledger);
      if (mayStand) transaction?.noteWrite(statement, ledger);
      if (error && transaction) this.fail(transaction, error);
      else if (kind === 'rollback-to-savepoint' && transaction) transaction.isBroken = transaction.isUndone;

      const mayHaveWritten = mayStand && !isUndoable;
      if (mayHaveWritten) step?.wrote();
      if (error) step?.failed({ mayHaveWritten, isInTransaction: transaction !== undefined });
      step?.end();
    };
  }

  private sendBegin(statement: Statement, sender: Sender, isAlone: boolean): FinishStatement {
    const step = sender.ledger && new Step(sender.ledger, statement, 'read');
    if (this.transaction?.isUndone || this.manualOwner) this.detach(sender.ledger)?.undo();
    this.undone?.end(sender.ledger);
    const begun = this.transaction ? undefined : (this.transaction = new Transaction(sender));
    begun?.open();
    return (error) => {
      if (error && isAlone && begun) {
        if (this.transaction === begun) this.detach(sender.ledger);
        begun.undo();
      }
      step?.finish(error);
    };
  }

  private sendEnd(statement: Statement, ledger: Ledger | undefined, isAlone: boolean): FinishStatement {
    const staysOpen = statement.kind === 'early-commit';
    const transaction = staysOpen ? this.transaction : this.detach(ledger);
    const commits = statement.kind !== 'rollback' && transaction?.isUndone === false;
    const write = commits ? transaction.firstWrite : undefined;
    const step = ledger && new Step(ledger, { ...write, ...statement }, write ? 'write' : 'read');
    this.prepareManualTransaction();
    return (error, status) => {
      const isCommitted = commits && (!error || !isAlone || mayHaveRun(error));
      const mayHaveWritten = isCommitted && write !== undefined;
      if (error) step?.failed({ mayHaveWritten, isInTransaction: true });
      if (mayHaveWritten) step?.wrote();
      if (statement.kind === 'rollback' && status?.hasWarnings) transaction?.keepWrites();
      if (isCommitted) transaction.commit();
      else if (staysOpen && transaction) this.fail(transaction, error);
      else transaction?.undo();
      step?.end();
    };
  }

  private fail(transaction: Transaction, error: unknown): void {
    const damage = this.damageOf(error);
    transaction.isBroken ||= damage !== 'none';
    if (damage !== 'undone') return;
    transaction.undo();
    if (this.transaction !== transaction) return;
    this.undone = transaction;
    this.transaction = undefined;
    this.prepareManualTransaction();
  }

  /** The app is done with the present transaction. */
  private detach(by: Ledger | undefined): Transaction | undefined {
    const { transaction, undone } = this;
    this.transaction = this.undone = undefined;
    undone?.end(by);
    transaction?.end(by);
    return transaction;
  }

  private prepareManualTransaction(): void {
    if (this.manualOwner) this.transaction ??= new Transaction(this.manualOwner);
  }
}

/** A transaction whose start was not seen may hold writes. */
function unseenTransaction(owner: Sender): Transaction {
  const transaction = new Transaction(owner);
  transaction.noteWrite({ seen: 'a transaction' }, undefined);
  return transaction;
}
