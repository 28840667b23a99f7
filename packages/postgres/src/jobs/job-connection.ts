import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { exponentialDelay, now, withJitter } from '../../../platform/src/internal.js';
import type { Database } from '../connection/database.js';
import { PostgresUnavailableError, sqlStateOf } from '../connection/postgres-errors.js';
import { toStoredText } from '../connection/stored-text.js';

/** Commits that notify take a lock in turn, so a burst of jobs sends few hints. Workers look again after each. */
export const HINT_AT_MOST_EVERY_MS = 10;
const FIRST_RETRY_MS = 50;
const MAX_RETRY_MS = 1_000;
/** A deadlock, a lack of resources, a lock timeout or a statement timeout. */
const TRANSIENT_STATE = /^(40|53|55P03|57014)/;

/** One queue's access to its database: its statements, and the hints that wake its workers. */
export class JobConnection {
  /** The queue's name, as it is stored. */
  readonly queue: string;
  readonly channel: string;
  /** Each wakes a consumer in this process, which so needs no LISTEN for its own jobs. */
  readonly onHint = new Set<() => void>();
  isClosed = false;
  private hintedAt = -Infinity;

  constructor(
    readonly database: Database,
    queueName: string,
    readonly onError: (error: unknown) => void,
  ) {
    this.queue = toStoredText(queueName);
    this.channel = `breakwater_${createHash('sha256').update(this.queue).digest('hex').slice(0, 32)}`;
  }

  async query<Row>(sql: string, values: readonly unknown[], isRepeatable = true): Promise<Row[]> {
    if (this.isClosed) throw new Error('The job queue is closed');
    return this.database.query(sql, values, { isRepeatable });
  }

  /** Repeats a statement through an outage, until the queue closes. Giving up would leave finished work in doubt. */
  async queryUntilAnswered<Row>(sql: string, values: readonly unknown[]): Promise<Row[]> {
    for (let failures = 1; ; failures++) {
      try {
        return await this.query<Row>(sql, values);
      } catch (error) {
        const isTransient =
          error instanceof PostgresUnavailableError || TRANSIENT_STATE.test(sqlStateOf(error) ?? '');
        if (!isTransient) throw error;
        this.onError(error);
        await sleep(retryDelay(failures));
      }
    }
  }

  /** The channel that a new job should notify, or an empty text if another has just done so. */
  takeHint(): string {
    if (now() - this.hintedAt < HINT_AT_MOST_EVERY_MS) return '';
    this.hintedAt = now();
    return this.channel;
  }

  wakeConsumers(): void {
    for (const wake of this.onHint) wake();
  }

  close(): Promise<void> {
    this.isClosed = true;
    this.wakeConsumers();
    return this.database.close();
  }
}

export function retryDelay(failures: number): number {
  return withJitter(exponentialDelay(FIRST_RETRY_MS, failures), MAX_RETRY_MS, { below: 0.2 });
}
