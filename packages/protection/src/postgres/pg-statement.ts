import { isObject, read } from '../../../platform/src/internal.js';
import type { Protection, SentCall, Target } from '../adapter/client-adapter.js';
import { hasLastingState, noteCut } from '../sql/sql-pools.js';
import type { SqlSession } from '../sql/sql-session.js';
import type { StatementTraits } from '../sql/statement-traits.js';
import type { PgConnection } from './pg-clients.js';
import type { Callback } from './pg-internals.js';

/** By their errors, the reads of pooled connections that have failed. A pool's own `query` sees only the error. */
export const failedReads = new WeakMap<object, { readonly sent: SentCall; readonly session: SqlSession }>();

/** In place of a result: the client has thrown its error at the caller, who must not get it twice. */
export const THROWN = Symbol('thrown');

/** A connection whose server is known. */
export type ProtectedConnection = PgConnection & { readonly target: Target };

/** Notes that a statement is sent. For a query object, such as a cursor, that is all that is known of it. */
export function beginStatement(
  protection: Protection,
  { session, target }: ProtectedConnection,
  traits: StatementTraits,
): void {
  session.begin(traits);
  if (traits.setsState) protection.begin(target)?.noteSessionState();
}

/**
 * Follows one statement of a `pg.Client`. The returned function takes the client's result, and passes it to `answer`
 * unless the statement was cut before.
 */
export function followStatement(
  protection: Protection,
  connection: ProtectedConnection,
  traits: StatementTraits,
  answer: Callback | undefined,
): Callback {
  const { session, target } = connection;
  let sent: SentCall | undefined;
  let hasEnded = false;
  let wasCut = false;
  if (session.isLoneRead(traits)) {
    const cut = (error: unknown): void => {
      wasCut = true;
      noteCut(connection, error);
      answer?.(error);
    };
    sent = protection.track(target, wouldLoseState(connection) ? undefined : cut);
  } else beginStatement(protection, connection, traits);
  connection.unanswered += 1;

  return (error, result) => {
    if (!hasEnded) {
      hasEnded = true;
      connection.unanswered -= 1;
      sent?.end();
      if (error) noteFailure(protection, connection, sent, error);
      else protection.noteAnswer(target);
      session.end(traits);
    }
    if (!wasCut && result !== THROWN) answer?.(error, result);
  };
}

/** A pool's own `query` closes its connection after any error. */
function wouldLoseState(connection: PgConnection): boolean {
  const { session, isAdopted, checkOut } = connection;
  return isAdopted && !checkOut && (session.holdsLockOrListens || hasLastingState(connection));
}

function noteFailure(
  protection: Protection,
  { pool, session, target }: ProtectedConnection,
  sent: SentCall | undefined,
  error: unknown,
): void {
  const severity = read(error, 'severity');
  // The server closes the connection after a FATAL error, and the pool may hand it out before that is heard.
  const isClosing = severity === 'FATAL';
  if (severity && !isClosing) protection.noteAnswer(target);
  if (!pool) return;
  if (sent && isObject(error)) failedReads.set(error, { sent, session });
  const call = session.holdsLockOrListens ? undefined : protection.begin(target);
  if (call && (isClosing || call.dropsConnection(error, session))) session.markUnusable(error as Error);
}
