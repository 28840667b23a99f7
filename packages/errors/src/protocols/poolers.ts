// A pooler or a host's proxy gives all its own errors one or two SQLSTATEs, so only its words tell them apart.
import { read, readText } from '../../../platform/src/internal.js';
import { classifyResponse } from '../verdict/http-answer.js';
import { byPattern } from '../verdict/table.js';
import { readDriverMessage } from '../verdict/thrown-value.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  CONNECT_TIMEOUT,
  INTERRUPTED,
  LOCKED_OUT,
  TIMED_OUT,
  REJECTED_FOR_NOW,
  UNREACHABLE,
} from '../verdict/verdicts.js';

/** PgBouncer uses the code of a protocol violation. */
const PGBOUNCER_STATE = '08P01';
const byPgbouncerMessage = byPattern(
  [CONNECT_TIMEOUT, [/^(query_wait_timeout|client_login_timeout)/]],
  [
    UNREACHABLE,
    [/^(pgbouncer cannot connect to server|server login has been failing|server DNS lookup failed)/],
  ],
  [REJECTED_FOR_NOW, [/^no more connections allowed/, /^database .* is disabled/]],
  [TIMED_OUT, [/^(query_timeout|query timeout|idle transaction timeout|transaction timeout)/]],
  [
    LOCKED_OUT,
    [
      /^(no such (database|user)|bouncer config error|SSL required|unsupported startup parameter)/,
      /authentication failed/,
    ],
  ],
);

/** Supavisor and Neon use the code of an internal error, PgCat that of a system error, and RDS Proxy that of a connection error. */
const PROXY_STATES = new Set<unknown>(['XX000', '58000', '08000']);
const byProxyMessage = byPattern(
  [
    UNREACHABLE,
    [
      // Supavisor
      /Max (client connections|pools count) reached|max clients reached/i,
      /\(E(CHECKOUTRETRIES|POOLCHECKOUT|SUBSCRIBERETRIES|WORKERNOTFOUND|PROXYSTARTFAILED|PROXYSUPERVISORUNAVAILABLE)\)/,
      /\(ECIRCUITBREAKER\)|\(EAUTHQUERY\) auth_query (connection failed|secret check timed out)/,
      // Neon
      /Couldn't connect to compute node|Control plane request failed/,
      /Failed to acquire permit to connect to the database|exceeded the limit of concurrently active endpoints/,
      // PgCat
      /could not get connection from the pool/,
    ],
  ],
  [
    CONNECT_TIMEOUT,
    [
      /unable to check out (process|connection) from the pool|\(EAUTHTIMEOUT\)/i,
      /Timed-out waiting to acquire database connection/,
    ],
  ],
  [INTERRUPTED, [/DbHandler exited|\(E(DBHANDLEREXITED|POOLTERMINATING)\)|Error while sending query/]],
);

/** These messages can have the dash that Knex puts after its statement, so their end is read whole. */
function messageEndOf(error: unknown): string | undefined {
  const message = read(error, 'message');
  return typeof message === 'string' ? message.slice(-500) : undefined;
}

/** Neon's HTTP driver tells of an error response only in its message. */
function classifyNeonAnswer(error: unknown): FullVerdict | undefined {
  const message = readText(error, 'message') ?? '';
  const status = Number(/^Server error \(HTTP status (\d{3})\)/.exec(message)?.[1]);
  return (
    byProxyMessage(message) ??
    (status === 429 || status >= 500 ? classifyResponse(status, undefined) : undefined)
  );
}

/** For a client that keeps the message of a failed login, and drops its code. */
export function classifyPoolerMessage(message: string | undefined): FullVerdict | undefined {
  return byProxyMessage(message) ?? byPgbouncerMessage(message);
}

export function recognisePooler(error: unknown): FullVerdict | undefined {
  // The server itself always says which of its routines raised an error.
  if (read(error, 'routine')) return undefined;
  if (readText(error, 'name') === 'NeonDbError' && !read(error, 'code')) return classifyNeonAnswer(error);
  const state = readText(error, 'code');
  if (PROXY_STATES.has(state)) return byProxyMessage(messageEndOf(error));
  if (state !== PGBOUNCER_STATE) return undefined;
  const known = byPgbouncerMessage(readDriverMessage(error));
  return known ?? (readText(error, 'severity') === 'FATAL' ? INTERRUPTED : undefined);
}
