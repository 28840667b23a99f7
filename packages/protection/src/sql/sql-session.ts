import type { StatementTraits } from './statement-traits.js';

/** What one connection to an SQL server holds, as far as its statements and the server's status tell. */
export class SqlSession {
  /** Why the connection must not be used again once it is given back to its pool. */
  private fault: Error | undefined;
  private locks = 0;
  private listens = 0;
  private unfinishedWork = 0;
  private isOpenByText = false;
  private isReadOnlyByChoice = false;

  constructor(
    /** Has the transaction status that the server last reported. */
    private readonly status: { readonly isOpenOnServer: boolean },
    /** Starts as true for a connection whose first statements were not seen. */
    public hasState: boolean,
  ) {}

  get isInTransaction(): boolean {
    return this.isOpenByText || this.status.isOpenOnServer;
  }

  get isInReadOnlyTransaction(): boolean {
    return this.isReadOnlyByChoice;
  }

  /** Whether the app would be misled if the connection ended unnoticed. */
  get holdsLockOrListens(): boolean {
    return this.locks > 0 || this.listens > 0;
  }

  /** Why its pool should close the connection now. Nothing that the app still counts on is closed. */
  get reasonToDrop(): Error | undefined {
    return this.holdsLockOrListens || this.unfinishedWork > 0 ? undefined : this.fault;
  }

  /** Whether this statement, if it were sent now, would be a read outside a transaction. */
  isLoneRead(traits: StatementTraits): boolean {
    return traits.isRead && !this.isInTransaction;
  }

  /** Notes a statement as it is sent. */
  begin(traits: StatementTraits): void {
    if (traits.isRead) return;
    this.unfinishedWork += 1;
    this.hasState ||= traits.setsState;
    this.locks = Math.max(0, this.locks + traits.locks);
    this.listens = Math.max(0, this.listens + traits.listens);
    this.isOpenByText = traits.leavesTransactionOpen ?? this.isOpenByText;
    this.isReadOnlyByChoice ||= traits.makesTransactionReadOnly;
  }

  /** Notes that a statement has ended, once for each `begin`. */
  end(traits: StatementTraits): void {
    if (traits.isRead) return;
    this.unfinishedWork -= 1;
    if (traits.leavesTransactionOpen === false) this.isReadOnlyByChoice = false;
  }

  markUnusable(reason: Error): void {
    this.fault ??= reason;
  }
}
