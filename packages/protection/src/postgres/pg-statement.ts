import { isObject, read } from '../../../platform/src/internal.js';
import type { Protection, SentCall, Target } from '../adapter/client-adapter.js';
import type { SqlSession } from '../sql/sql-session.js';
import type { StatementTraits } from '../sql/statement-traits.js';
import type { PgConnection } from './pg-clients.js';
import type { Callback } from './pg-internals.js';

/** By their errors, the reads of pooled connections that have failed. */
export const failedReads = new WeakMap<object, { readonly sent: SentCall; readonly session: SqlSession }>();

/** One statement of a `pg.Client`, from its sending to its result. */
export class PgStatement {
  /** Set for a read outside a transaction. */
  readonly sent: SentCall | undefined;
  /** Gives the caller its result. A read can be cut only once this is set. */
  answer: Callback | undefined;
  private hasEnded = false;
  private wasCut = false;

  constructor(
    private readonly protection: Protection,
    private readonly connection: PgConnection,
    private readonly target: Target,
    private readonly traits: StatementTraits,
  ) {
    connection.statement = this;
    if (connection.session.begin(traits)) this.sent = protection.track(target, (error) => this.cut(error));
    else if (traits.setsState) protection.begin(target)?.noteSessionState();
  }

  /** The client has a result or an error. */
  settle(error: unknown, result?: unknown): void {
    this.end(error);
    if (!this.wasCut) this.answer?.(error, result);
  }

  end(error?: unknown): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    const { connection } = this;
    if (connection.statement === this) connection.statement = undefined;
    this.sent?.end();
    if (error) this.noteFailure(error);
    connection.session.end(this.traits);
  }

  /** Lets the pool's own `query`, which sees only the error, find the read again. */
  noteFailedRead(error: unknown): void {
    const { sent, connection } = this;
    if (sent && isObject(error)) failedReads.set(error, { sent, session: connection.session });
  }

  private noteFailure(error: unknown): void {
    const { pool, session } = this.connection;
    if (!pool) return;
    this.noteFailedRead(error);
    const call = session.holdsLockOrListens ? undefined : this.protection.begin(this.target);
    // The server closes the connection after a FATAL error, and the pool may hand it out before that is heard.
    if (call && (read(error, 'severity') === 'FATAL' || call.dropsConnection(error, session)))
      session.markUnusable(error as Error);
  }

  /**
   * As with pg's `query_timeout`, the connection stays open, since it may be the app's only one.
   * A pool drops it when it is given back.
   */
  private cut(error: unknown): void {
    this.wasCut = true;
    this.connection.session.markUnusable(error as Error);
    this.answer?.(error);
  }
}
