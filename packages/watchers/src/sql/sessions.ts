import { classifyFully } from '../../../errors/src/internal.js';
import { Session, type TransactionDamage } from '../../../ledger/src/internal.js';
import { processWide, readInteger } from '../../../platform/src/internal.js';
import type { Dialect } from './parser/tokenize.js';

const LOCK_WAIT_TIMEOUT = 1205;
const DEADLOCK = 1213;

function damageInMysql(error: unknown): TransactionDamage {
  const number = readInteger(error, 'errno');
  if (number === DEADLOCK) return 'undone';
  const { category, delivery } = classifyFully(error);
  // A lock wait that timed out ends the transaction only under one server setting, which is not known here.
  const mayHaveEnded =
    number === LOCK_WAIT_TIMEOUT || category === 'transaction-conflict' || delivery === 'unknown';
  return mayHaveEnded ? 'broken' : 'none';
}

export const DAMAGE: Readonly<Record<Dialect, (error: unknown) => TransactionDamage>> = {
  postgres: () => 'broken',
  mysql: damageInMysql,
  sqlite: (error) => (classifyFully(error).kind === 'business' ? 'none' : 'broken'),
};

/** A connection may outlive the app that first saw it. */
const sessions = processWide('sessions', () => new WeakMap<object, Session>());

/** The one session of a connection. `follow` is called when it is made. */
export function sessionOf<Connection extends object>(
  connection: Connection,
  dialect: Dialect,
  follow?: (connection: Connection, session: Session) => void,
): Session {
  let session = sessions.get(connection);
  if (!session) {
    sessions.set(connection, (session = new Session(DAMAGE[dialect])));
    follow?.(connection, session);
  }
  return session;
}
