import { readInteger, readText } from '../../../platform/src/internal.js';
import { table } from '../verdict/table.js';
import { readDriverMessage } from '../verdict/thrown-value.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  BAD_COMMAND,
  BROKEN,
  CANCELLED,
  CONFLICTED,
  CONTENDED,
  INTERRUPTED,
  LOCKED_OUT,
  MISUSE,
  STATEMENT_TIMEOUT,
  TIMED_OUT,
  REJECTED_FOR_NOW,
  UNREACHABLE,
  UNTRUSTED,
  VIOLATION,
} from '../verdict/verdicts.js';
import { classifySqlState } from './postgres.js';

/** MySQL and MariaDB error numbers. One that is not here goes by its SQLSTATE. */
export const byMysqlNumber = table<number>(
  // Deadlocks, MariaDB's snapshot conflict, a changed table, a failed group certification.
  [CONFLICTED, [1213, 1614, 1020, 1412, 3101]],
  // Lock wait timeout, a deadlock on named locks, NOWAIT.
  [CONTENDED, [1205, 3058, 3572]],
  // Too many connections, threads or transactions; no memory; a node that is not ready.
  [REJECTED_FOR_NOW, [1040, 1203, 1135, 1226, 1637, 1037, 1041, 1047, 3032]],
  // RDS Proxy had no connection free in time.
  [REJECTED_FOR_NOW, [9501]],
  // Read-only, as in a failover.
  [REJECTED_FOR_NOW, [1290, 1836]],
  // Shutdown, a killed or idle connection, network errors.
  [INTERRUPTED, [1053, 1152, 1927, 4031, 1154, 1158, 1159, 1160, 1161, 2006, 2013]],
  [STATEMENT_TIMEOUT, [1969, 3024, 1613]],
  [CANCELLED, [1317]],
  // A SIGNAL, duplicates, foreign keys, NOT NULL, CHECK.
  [VIOLATION, [1644, 1022, 1062, 1169, 1557, 1586, 1216, 1217, 1451, 1452, 1048, 3819]],
  // Access denied, an unknown database, a blocked host or account, a full table or disk.
  [LOCKED_OUT, [1044, 1045, 1142, 1143, 1227, 1049, 1129, 1130, 3118, 1021, 1114]],
  // A storage engine's error, or one during the commit.
  [BROKEN, [1030, 1180]],
  // An ambiguous column (which has a constraint's SQLSTATE), a packet that is too large, values that do not fit.
  [BAD_COMMAND, [1052, 1153, 1265, 1364, 1366, 1461, 1792]],
);

/** What the mysql2 client throws by itself, by code or by message. */
// prettier-ignore
const byClientError = table<string>(
  // The last two come from a ROLLBACK after a lost COMMIT, and then hide its error.
  [INTERRUPTED, ['PROTOCOL_CONNECTION_LOST', 'PROTOCOL_ENQUEUE_AFTER_FATAL_ERROR',
    "Can't add new command when connection is in closed state"]],
  [TIMED_OUT, ['PROTOCOL_SEQUENCE_TIMEOUT']],
  [UNREACHABLE, ['POOL_NONEONLINE', 'No connections available.', 'Queue limit reached.']],
  [UNTRUSTED, ['HANDSHAKE_NO_SSL_SUPPORT', 'HANDSHAKE_SSL_ERROR']],
  [MISUSE, ['POOL_NOEXIST', 'Pool is closed.']],
);

export function recogniseMysql(error: object): FullVerdict | undefined {
  const state = readText(error, 'sqlState');
  if (state !== undefined) return byMysqlNumber(readInteger(error, 'errno')) ?? classifySqlState(state);
  return byClientError(readText(error, 'code')) ?? byClientError(readDriverMessage(error));
}
