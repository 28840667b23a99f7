import type { Ledger } from '../record/ledger.js';
import { type Context, type Transaction, transactionsBegun } from './transaction.js';

const NONE: readonly Transaction[] = [];

/**
 * The transactions that a call runs in. One is its caller's if it was open when the call began, and either the
 * same context began it or the call has used it. A nested call also runs in those of its caller.
 */
export class CallersTransactions {
  private readonly lastBegun = transactionsBegun();
  private readonly atStart: readonly Transaction[];

  constructor(
    /** The call's outermost ledger. */
    private readonly ledger: Ledger,
    { transactions = NONE }: Context,
    enclosing: CallersTransactions | undefined,
  ) {
    const inherited = enclosing?.open ?? NONE;
    this.atStart = inherited.length === 0 ? transactions : [...new Set([...inherited, ...transactions])];
  }

  get isOpen(): boolean {
    return this.open.length > 0;
  }

  /** What the call read may hold changes that nobody else can see. */
  get wasEverOpen(): boolean {
    return this.all.length > 0;
  }

  get wasCommittedByCall(): boolean {
    return this.all.some(({ isCommitted, endedBy }) => isCommitted && this.ledger.encloses(endedBy));
  }

  /** A COMMIT or ROLLBACK of the call's own does not count, nor does a lost connection. Returns what stops waiting. */
  whenEndedByOthers(listener: () => void): () => void {
    const { open } = this;
    const check = (): void => {
      if (open.every(({ isEnded, endedBy }) => isEnded && !this.ledger.encloses(endedBy))) listener();
    };
    const stops = open.map((transaction) => transaction.onEnd(check));
    return () => stops.forEach((stop) => stop());
  }

  private get all(): readonly Transaction[] {
    const { joined } = this.ledger;
    if (!joined) return this.atStart;
    const used = [...joined].filter((each) => (each as Transaction).number <= this.lastBegun);
    return [...new Set([...this.atStart, ...(used as Transaction[])])];
  }

  private get open(): readonly Transaction[] {
    const { all } = this;
    return all.length === 0 ? all : all.filter(({ isEnded }) => !isEnded);
  }
}
