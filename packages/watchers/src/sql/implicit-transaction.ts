import type { SqlReader } from './parser/read-sql.js';

/**
 * Follows what an ORM's driver sends for one call, for which the ORM may begin a transaction by itself.
 * The statements of another call that get mixed in can only add doubt.
 */
export class ImplicitTransaction {
  private state: 'unseen' | 'open' | 'rolled-back' | 'in-doubt' = 'unseen';

  constructor(private readonly reader: SqlReader) {}

  /** A transaction began, it holds every write, and no COMMIT was sent. With an unwatched driver this is never so. */
  get isUncommitted(): boolean {
    return this.state === 'open' || this.state === 'rolled-back';
  }

  noteStatement(text: string): undefined {
    for (const { kind } of this.reader.read(text)) {
      if (this.state === 'in-doubt' || kind === 'read') continue;
      if (kind === 'begin') this.state = 'open';
      else if (this.state === 'open' && kind === 'rollback') this.state = 'rolled-back';
      else if (this.state !== 'open' || kind !== 'write') this.state = 'in-doubt';
    }
  }
}
