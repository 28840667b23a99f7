import type { CommandTraits } from '../../../watchers/src/internal.js';

/** What one connection to Redis holds, as far as its commands tell. */
export class RedisSession {
  /** Redis has no such transactions. */
  readonly isInReadOnlyTransaction = false;
  private isInMulti = false;
  private isWatching = false;

  /** A WATCH counts, since the reads after it belong to the transaction that follows. */
  get isInTransaction(): boolean {
    return this.isInMulti || this.isWatching;
  }

  /** Notes a command as it is sent. Returns true for a read outside a transaction that does not block. */
  send({ name, isPlainRead }: CommandTraits): boolean {
    if (name === 'multi') this.isInMulti = true;
    else if (name === 'watch' || name === 'unwatch') this.isWatching = name === 'watch';
    else if (name === 'exec' || name === 'discard' || name === 'reset')
      this.isInMulti = this.isWatching = false;
    return !this.isInTransaction && isPlainRead;
  }
}
