import { Activity } from '../ledger/activity.js';
import { SqlReader } from '../sql/read-sql.js';
import { SqlConnection } from '../sql/sql-connection.js';
import { follow, type Watcher } from './watcher.js';

interface Trace {
  readonly query?: string | null;
  /** Known only once the statement has been written. */
  readonly connection: number | null;
  readonly error?: unknown;
}

/** postgres.js tells the connection only at a statement's end, so that is when its transaction is worked out. */
export const postgresJsWatcher: Watcher = {
  name: 'postgres.js',
  start(context) {
    const reader = new SqlReader('postgres');
    /** Only those with an open transaction. */
    const connections = new Map<number | null, SqlConnection>();
    const sendStatement = (trace: Trace): (() => void) => {
      const [ledger, requestId] = [context.ledger(), context.request()?.id];
      const inFlight = ledger && new Activity(ledger, 'a query', 'read');
      return () => {
        const connection = connections.get(trace.connection) ?? new SqlConnection({}, 'postgres');
        // With no connection it was never sent.
        const statements = reader.read(trace.connection === null ? 'select' : trace.query);
        connection.send(statements, ledger, requestId)?.(trace.error);
        if (connection.transaction) connections.set(trace.connection, connection);
        else connections.delete(trace.connection);
        inFlight?.end();
      };
    };
    const beginTransaction = (trace: Trace): (() => void) => {
      const ledger = context.ledger();
      return () => {
        // It is still open only if its connection was lost, which the transaction's own error tells.
        const lost = connections.get(trace.connection);
        if (!lost?.transaction || !trace.error) return;
        lost.closed();
        connections.delete(trace.connection);
        for (const each of ledger?.chain ?? []) each.explain(trace.error);
      };
    };
    return [...follow('postgres:query', sendStatement), ...follow('postgres:transaction', beginTransaction)];
  },
};
