import type { EventEmitter } from 'node:events';
import type { ServerStatus, Session } from '../../../ledger/src/internal.js';
import { sessionOf } from './sessions.js';

interface Client extends EventEmitter {
  readonly connection?: EventEmitter | undefined;
}

const IDLE: ServerStatus = { isInTransaction: false };
const IN_TRANSACTION: ServerStatus = { isInTransaction: true };

/** The server ends each statement with the transaction's status, which may come before the result or after it. */
export function followPgSession(client: Client, session: Session): void {
  client.once('end', () => session.closed());
  client.connection?.prependListener('readyForQuery', ({ status }: { readonly status?: string }) =>
    session.noteStatus(status === 'I' ? IDLE : IN_TRANSACTION),
  );
}

export const pgSessionOf = (client: Client): Session => sessionOf(client, 'postgres', followPgSession);
