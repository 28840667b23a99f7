import { processWide } from '../../../platform/src/internal.js';
import { type Hazard, hazardOf, type StepName } from '../record/hazard.js';
import type { JoinedTransaction, Ledger } from '../record/ledger.js';

/** A request, a message, a job, a scheduled run or a guarded method's run. Contexts are compared by identity. */
export interface Context {
  /** Those that began in it and have not ended. The list is replaced, never changed, so a call can keep it. */
  transactions?: readonly Transaction[] | undefined;
}

/** Who sends a statement. */
export interface Sender {
  readonly ledger: Ledger | undefined;
  readonly context: Context;
}

const shared = processWide('transactions', () => ({ begun: 0, noContext: {} as Context }));

/** Stands for all code that has no context. */
export const NO_CONTEXT = shared.noContext;

/** Any transaction that begins after this has a higher `number`. */
export const transactionsBegun = (): number => shared.begun;

const OPEN: StepName = { seen: 'a transaction' };
const KEPT_WRITE: StepName = { seen: 'a write to a table that has no transactions' };

/** One database transaction. To the attempts that began it, its writes are undone until it commits. */
export class Transaction implements JoinedTransaction {
  readonly number = ++shared.begun;
  isCommitted = false;
  /** A statement failed in a way that only a rollback mends. */
  isBroken = false;
  /** The server has rolled it back. The app may not know yet. */
  isUndone = false;
  /** The app has sent COMMIT or ROLLBACK. */
  isEnded = false;
  endedBy: Ledger | undefined;
  firstWrite: StepName | undefined;
  private context: Context;
  private readonly startedBy: Ledger | undefined;
  private isInFlight = false;
  private readonly owners = new Set<Ledger>();
  /** The attempts that use it and did not begin it, each with its first write. */
  private readonly participants = new WeakMap<Ledger, StepName | undefined>();
  /** The sender of each statement that has not ended. */
  private readonly running: Ledger[] = [];
  private readonly endListeners = new Set<() => void>();

  constructor({ ledger, context }: Sender) {
    this.startedBy = ledger;
    this.context = context;
    for (let owner = ledger; owner; owner = owner.parent) this.owners.add(owner);
    if (context !== NO_CONTEXT) this.enterContext();
  }

  /** With autocommit off a transaction is always at hand, and the server opens it at the first statement. */
  open(): void {
    if (this.isInFlight || this.isUndone) return;
    this.isInFlight = true;
    this.startedBy?.begin(OPEN, false);
    this.enterContext();
  }

  /** A guarded method that returns with it open has begun it for its caller. */
  moveTo(context: Context): void {
    this.leaveContext();
    this.context = context;
    this.enterContext();
  }

  beginStatement(ledger: Ledger): void {
    this.running.push(ledger);
    for (
      let participant: Ledger | undefined = ledger;
      participant && this.isNewTo(participant);
      participant = participant.parent
    ) {
      this.participants.set(participant, undefined);
      participant.join(this);
    }
  }

  endStatement(ledger: Ledger): void {
    this.running.splice(this.running.indexOf(ledger), 1);
  }

  noteWrite(write: StepName, ledger: Ledger | undefined): void {
    this.firstWrite ??= write;
    for (
      let participant = ledger;
      participant && this.participants.has(participant) && !this.participants.get(participant);
      participant = participant.parent
    ) {
      this.participants.set(participant, write);
      participant.writeInOuterTransaction ??= hazardOf('write', write);
    }
  }

  hazardTo(ledger: Ledger): Hazard | undefined {
    if (this.isCommitted) return undefined;
    const write = this.participants.get(ledger);
    if (write) return hazardOf('transaction', write, false);
    if (this.isBroken) return hazardOf('transaction', { seen: 'a failed statement' }, false);
    // A statement that is still running may yet break the transaction.
    const isRunning = this.running.some((sender) => ledger.encloses(sender));
    return isRunning ? hazardOf('transaction', { seen: 'an unfinished statement' }, false) : undefined;
  }

  /** Returns the function that stops listening. */
  onEnd(listener: () => void): () => void {
    this.endListeners.add(listener);
    return () => this.endListeners.delete(listener);
  }

  /** The app is done with it, whatever the server makes of that. */
  end(by: Ledger | undefined): void {
    if (this.isEnded) return;
    this.isEnded = true;
    this.endedBy = by;
    this.leaveContext();
    for (const listener of this.endListeners) listener();
  }

  /** It was committed, or may have been. */
  commit(): void {
    this.isCommitted = true;
    if (this.firstWrite) this.startedBy?.note(hazardOf('write', { ...this.firstWrite, seen: 'a COMMIT' }));
    this.close();
  }

  /** A rollback has left some of its writes in place. */
  keepWrites(): void {
    this.startedBy?.note(hazardOf('write', KEPT_WRITE));
  }

  undo(): void {
    if (this.isCommitted) return;
    this.isBroken = this.isUndone = true;
    // Nobody may ever end it, and it must not hold up every later call that has no context.
    if (this.context === NO_CONTEXT) this.leaveContext();
    this.close();
  }

  /** Its connection was lost, which explains whatever its client throws next. */
  lose(): void {
    if (this.isInFlight)
      this.startedBy?.noteFailedStep({
        ...OPEN,
        mayHaveWritten: false,
        isInTransaction: true,
        isRequest: false,
      });
    this.undo();
  }

  private isNewTo(ledger: Ledger): boolean {
    return !this.owners.has(ledger) && !this.participants.has(ledger);
  }

  private close(): void {
    if (this.isInFlight) this.startedBy?.end(false);
    this.isInFlight = false;
  }

  /** A new transaction takes the place of those that were lost, which keeps the list short. */
  private enterContext(): void {
    const { transactions = [] } = this.context;
    if (!transactions.includes(this))
      this.context.transactions = [...transactions.filter(({ isUndone }) => !isUndone), this];
  }

  private leaveContext(): void {
    const others = this.context.transactions?.filter((each) => each !== this);
    this.context.transactions = others?.length ? others : undefined;
  }
}
