import { errorMonitor } from 'node:events';
import { readInteger, readText } from '../../../platform/src/internal.js';
import { mysqlStatusOf } from '../../../watchers/src/internal.js';
import type { ClientCall, Protection, Target } from '../adapter/client-adapter.js';
import { noteCut, type PooledConnection, type SqlPool } from '../sql/sql-pools.js';
import { SqlSession } from '../sql/sql-session.js';
import type { StatementTraits } from '../sql/statement-traits.js';
import type { Command, Connection } from './mysql2-client.js';

/** The server shuts down, or ends the connection. A pool might hand that out again before it has closed. */
const LAST_WORDS = new Set<number | undefined>([1053, 1152, 1927, 4031]);

const ignore = (): undefined => undefined;

/** Follows the commands of one mysql2 connection, whoever pools it, and lets its reads be cut. */
export class MysqlConnection implements PooledConnection {
  readonly session: SqlSession;
  pool: SqlPool | undefined;
  /** How many commands someone still waits for. */
  private unanswered = 0;
  private readonly status = { isOpenOnServer: false };

  constructor(
    private readonly protection: Protection,
    private readonly connection: Connection,
    readonly target: Target,
    wasSeenOpening: boolean,
  ) {
    this.session = new SqlSession(this.status, !wasSeenOpening);
  }

  followStatement(command: Command, traits: StatementTraits): void {
    this.session.begin(traits);
    this.follow(command, this.session.isLoneRead(traits), traits);
  }

  /** For a command that changes nothing by itself: a ping, or the preparing of a statement. */
  followOther(command: Command, isForRead: boolean): void {
    this.follow(command, isForRead && !this.session.isInTransaction, undefined);
  }

  /** mysql2's own `destroy` waits for the server to close too, and never answers a command that still waits. */
  destroy(): void {
    if (this.unanswered > 0) return;
    this.connection.destroy();
    this.connection.stream.destroy();
  }

  private follow(command: Command, isLoneRead: boolean, traits: StatementTraits | undefined): void {
    const { protection, session, target } = this;
    const { onResult } = command;
    const sent = protection.track(
      target,
      isLoneRead && onResult ? (error) => this.cut(command, error) : undefined,
    );
    if (traits?.setsState) sent?.call?.noteSessionState();
    let hasEnded = false;
    const end = (error?: unknown): void => {
      if (hasEnded) return;
      hasEnded = true;
      this.unanswered -= 1;
      sent?.end();
      if (error) this.noteFailure(error, sent?.call);
      if (traits) session.end(traits);
    };

    this.unanswered += 1;
    // A result comes a tick after `end`, at which a pool takes the connection back.
    command.on('end', () => end());
    if (!onResult) return void command.on(errorMonitor, end);
    const followResult: Command['onResult'] = (error, ...results) => {
      end(error);
      if (!error && traits) this.noteResult(results[0]);
      onResult.call(command, error, ...results);
    };
    // V8 would make it in its old space if it were written straight into the property.
    command.onResult = followResult;
  }

  private noteResult(result: unknown): void {
    this.protection.noteAnswer(this.target);
    const status = mysqlStatusOf(this.connection, result);
    if (status) this.status.isOpenOnServer = status.isInTransaction || status.isAutocommitOff === true;
  }

  private noteFailure(error: unknown, call: ClientCall | undefined): void {
    const { protection, session, target } = this;
    if (readText(error, 'sqlState') === undefined) return;
    const isClosing = LAST_WORDS.has(readInteger(error, 'errno'));
    if (!isClosing) protection.noteAnswer(target);
    if (!call || !this.pool || session.holdsLockOrListens) return;
    if (isClosing || call.dropsConnection(error, session)) session.markUnusable(error as Error);
  }

  private cut(command: Command, error: unknown): void {
    const { onResult } = command;
    command.onResult = ignore;
    noteCut(this, error);
    onResult?.call(command, error);
    command.emit('end');
  }
}
