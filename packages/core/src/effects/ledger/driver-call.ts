import { judge } from '../../errors/classify/classify.js';
import { Activity } from './activity.js';
import type { Ledger } from './ledger.js';

export const mayHaveRun = (error: unknown): boolean => judge(error).delivery === 'unknown';

/** One statement or command to a database, in the ledger. */
export class DriverCall extends Activity {
  constructor(
    ledger: Ledger,
    seen: string,
    private readonly isWrite: boolean,
  ) {
    super(ledger, seen, isWrite ? 'write' : 'read');
    // Some pools, such as Knex's and Sequelize's, make it wait for a connection out of our sight.
    ledger.waits?.forget();
    this.show();
  }

  finish(error: unknown, mayBePartial = false): void {
    if (this.isWrite && (!error || mayBePartial || mayHaveRun(error))) this.wrote();
    // A read that failed did nothing, whatever its error says. But an unseen wait before it may have been a write.
    if (error && !this.isWrite)
      for (const ledger of this.ledgers) if (!ledger.waits?.hasEverWaited) ledger.explain(error);
    this.end();
  }

  /** The transaction's own entry says what became of the work. */
  finishInTransaction(error: unknown): void {
    if (error) for (const ledger of this.ledgers) ledger.explain(error);
    this.end();
  }
}
