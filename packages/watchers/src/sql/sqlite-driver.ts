import { reportingThrow, type Outcome } from '../base/outcome.js';
import type { Watch } from '../base/watch.js';
import { SqlDriver } from './sql-driver.js';

export const STATEMENT_METHODS = ['run', 'get', 'all', 'iterate'];

/** SQLite runs a statement at once, in this process, so no wait and no socket would give it away. */
export class SqliteDriver {
  private readonly driver: SqlDriver;

  constructor(watch: Watch) {
    this.driver = new SqlDriver(watch, 'sqlite');
  }

  /** `isInTransaction` asks the database, which may not be able to tell. */
  run(database: object, text: unknown, isInTransaction: () => unknown, run: () => unknown): unknown {
    const finish = this.driver.send(database, text);
    if (!finish) return run();
    const outcome: Outcome = (error) => {
      const answer = isInTransaction();
      finish(error, typeof answer === 'boolean' ? { isInTransaction: answer } : undefined);
    };
    const result = reportingThrow(outcome, run);
    outcome(undefined);
    return result;
  }
}
