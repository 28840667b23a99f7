import { processWide } from '../../process/process-wide.js';
import { now } from '../../time/clock.js';
import { type Hazard, inFlightHazard, writeHazard } from '../ledger/hazard.js';
import type { JoinedTransaction, Ledger } from '../ledger/ledger.js';

/** What an attempt has done in a transaction that it did not begin. */
interface Guest {
  wrote: string | undefined;
  running: number;
}

const OPEN = inFlightHazard('a transaction');

/** One per connection at most. */
const openTransactions = processWide('transactions', () => new Set<Transaction>());

/** One database transaction. To the attempts that began it, its writes are undone until it commits. */
export class Transaction implements JoinedTransaction {
  isCommitted = false;
  /** A statement failed in a way that only a rollback mends. */
  isBroken = false;
  /** The server has rolled it back. */
  isLost = false;
  hasWrites = false;
  private readonly begunAt = now();
  private readonly owners: readonly Ledger[];
  private readonly guests = new WeakMap<Ledger, Guest>();

  constructor(
    /** The driver's own object. */
    readonly connection: object,
    ledger: Ledger | undefined,
    private readonly requestId: string | undefined,
  ) {
    this.owners = ledger?.chain ?? [];
    for (const owner of this.owners) owner.begin(OPEN);
    openTransactions.add(this);
  }

  /** Enters a statement for the attempts that did not begin the transaction. Returns the function that ends it. */
  visit(ledger: Ledger, write: string | undefined): (mayHaveRun: boolean) => void {
    const visitors = ledger.chain.filter((each) => !this.owners.includes(each));
    for (const visitor of visitors) this.guestOf(visitor).running += 1;
    return (mayHaveRun) => {
      for (const visitor of visitors) {
        const guest = this.guestOf(visitor);
        guest.running -= 1;
        if (!write || !mayHaveRun) continue;
        guest.wrote ??= write;
        visitor.note(writeHazard(write));
      }
    };
  }

  hazardTo(ledger: Ledger): Hazard | undefined {
    const guest = this.guests.get(ledger);
    if (!guest || this.isCommitted) return undefined;
    // A statement that is still running may yet break the transaction.
    const seen =
      guest.wrote ?? (this.isBroken ? 'a failed statement' : guest.running > 0 && 'an unfinished statement');
    return seen ? { reason: 'in-transaction', seen, isInDoubt: false } : undefined;
  }

  /** COMMIT was sent, and not refused. */
  commit(): void {
    this.isCommitted = true;
    if (this.hasWrites) for (const owner of this.owners) owner.note(writeHazard('a COMMIT'));
    this.close();
  }

  lose(): void {
    for (const owner of this.owners) owner.hasLostTransaction = true;
    this.undo();
  }

  undo(): void {
    this.isBroken = this.isLost = true;
    this.close();
  }

  /** Whether the attempt runs in this transaction, which its caller began. With no statement to go by, it may be unsure. */
  encloses(ledger: Ledger): 'surely' | 'perhaps' | undefined {
    if (this.guests.has(ledger)) return 'surely';
    const [beginner] = this.owners;
    const { startedAt, request } = ledger.owner;
    if (this.owners.includes(ledger) || this.begunAt > startedAt || this.requestId !== request?.id)
      return undefined;
    if (beginner && !beginner.owner.isOver) return ledger.chain.includes(beginner) ? 'surely' : undefined;
    return request ? 'surely' : 'perhaps';
  }

  private guestOf(ledger: Ledger): Guest {
    if (!this.guests.has(ledger)) {
      this.guests.set(ledger, { wrote: undefined, running: 0 });
      ledger.join(this);
    }
    return this.guests.get(ledger)!;
  }

  private close(): void {
    if (openTransactions.delete(this)) for (const owner of this.owners) owner.end(OPEN);
  }
}

/** The caller of an attempt that was given up is about to roll back. A statement after that would commit alone. */
export function barCallersTransactions(ledger: Ledger): void {
  for (const transaction of openTransactions) {
    const certainty = transaction.encloses(ledger);
    if (certainty) (ledger.barred ??= new WeakSet()).add(transaction.connection);
    // Once the transaction is over, `@nestjs-cls/transactional` and its like send the rest to the pool.
    ledger.isStranded ||= certainty === 'surely';
  }
}
