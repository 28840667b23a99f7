import { readText } from '../../../platform/src/internal.js';
import { byPattern, table } from '../verdict/table.js';
import { readDriverMessage } from '../verdict/thrown-value.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  ABORTED_TRANSACTION,
  BAD_COMMAND,
  BROKEN,
  CANCELLED,
  CONFLICTED,
  CONNECT_TIMEOUT,
  CONTENDED,
  INTERRUPTED,
  LOCKED_OUT,
  MISSING_ROW,
  MISUSE,
  STATEMENT_TIMEOUT,
  TIMED_OUT,
  REJECTED_FOR_NOW,
  UNREACHABLE,
  UNTRUSTED,
  VIOLATION,
} from '../verdict/verdicts.js';

/** A five-character SQLSTATE, or the two characters of its class. */
// prettier-ignore
const byState = table<string>(
  [UNREACHABLE, ['08001']],
  // A shutdown can arrive after the commit.
  [INTERRUPTED, ['08', '40003', '57', '57P01', '57P02', '57P05']],
  // 25006: the primary became a replica in a failover.
  [REJECTED_FOR_NOW, ['08004', '25006', '53', '53200', '53300', '57P03', '72000']],
  [STATEMENT_TIMEOUT, ['57014', '25P03', '25P04']],
  [CONFLICTED, ['40', '40001', '40P01']],
  [CONTENDED, ['55006', '55P03']],
  [ABORTED_TRANSACTION, ['25P02']],
  // P0001, and 45000 in MySQL: the app's own code in the database said no.
  [VIOLATION, ['23', '27', '40002', '44', '45', 'P0001']],
  [MISSING_ROW, ['02', 'P0002']],
  [LOCKED_OUT, ['28', '3D', '42501', '53100', '53400', '57P04', 'F0']],
  [BROKEN, ['58', 'HV', 'XX']],
  [BAD_COMMAND, ['03', '08P01', '09', '0A', '0B', '0F', '0L', '0P', '0Z', '20', '21', '22', '24', '25', '26',
    '2B', '2D', '2F', '34', '38', '39', '3B', '3F', '42', '54', '55', 'P0']],
);

/** What the `pg` client and its pool throw, with no code. */
// prettier-ignore
const byMessage = table<string>(
  [CONNECT_TIMEOUT, ['timeout exceeded when trying to connect', 'timeout expired',
    'Connection terminated due to connection timeout']],
  // The last comes from a ROLLBACK after a lost COMMIT, and then hides its error.
  [INTERRUPTED, ['Connection terminated unexpectedly', 'Connection terminated',
    'Client has encountered a connection error and is not queryable']],
  [TIMED_OUT, ['Query read timeout']],
  [UNTRUSTED, ['The server does not support SSL connections']],
  [MISUSE, ['Client was closed and is not queryable', 'Cannot use a pool after calling end on the pool',
    'Client has already been connected. You cannot reuse a client.']],
);

/** What postgres.js throws by itself. */
const byClientCode = table<string>(
  [INTERRUPTED, ['CONNECTION_CLOSED', 'CONNECTION_DESTROYED']],
  [CONNECT_TIMEOUT, ['CONNECT_TIMEOUT']],
  [TIMED_OUT, ['QUERY_TIMEOUT']],
  [MISUSE, ['CONNECTION_ENDED', 'UNDEFINED_VALUE', 'NOT_TAGGED_CALL', 'MAX_PARAMETERS_EXCEEDED']],
);

/** A statement that met a change of the schema, or another server connection behind a pooler. It did nothing. */
const STALE_STATES = new Set(['0A000', '26000', '42P05', 'XX000']);
const byStaleMessage = byPattern([
  CONTENDED,
  [
    /^cached plan must not change result type/,
    /^(unnamed prepared statement|prepared statement ".*") (does not exist|already exists)/,
    /^(tuple concurrently (updated|deleted)|could not open relation with OID)/,
  ],
]);

export function classifySqlState(state: string | undefined, message = ''): FullVerdict | undefined {
  if (state?.length !== 5) return undefined;
  // A cancel and a statement timeout have one code.
  if (state === '57014' && message.includes('due to user request'))
    return { ...CANCELLED, delivery: 'rejected' };
  const stale = STALE_STATES.has(state) ? byStaleMessage(message) : undefined;
  return stale ?? byState(state) ?? byState(state.slice(0, 2));
}

export function recognisePostgres(error: object): FullVerdict | undefined {
  const message = readDriverMessage(error);
  // The server may translate its messages, but not the names of its routines.
  if (readText(error, 'code') === '0A000' && readText(error, 'routine') === 'RevalidateCachedQuery')
    return CONTENDED;
  return readText(error, 'severity')
    ? classifySqlState(readText(error, 'code'), message)
    : (byMessage(message) ?? byClientCode(readText(error, 'errno') ?? readText(error, 'code')));
}
