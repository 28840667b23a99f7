import { read, readDriverMessage, readText } from '../verdict/thrown-value.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  CONNECT_TIMEOUT,
  INTERRUPTED,
  LOCKED_OUT,
  TIMED_OUT,
  TURNED_AWAY,
  UNREACHABLE,
} from '../verdict/verdicts.js';

/** PgBouncer gives all its own errors the code of a protocol violation, so only its words tell them apart. */
const BY_MESSAGE: readonly (readonly [RegExp, FullVerdict])[] = [
  [/^(query_wait_timeout|client_login_timeout)/, CONNECT_TIMEOUT],
  [
    /^(pgbouncer cannot connect to server|server login has been failing|server DNS lookup failed)/,
    UNREACHABLE,
  ],
  [/^no more connections allowed|^database .* is disabled/, TURNED_AWAY],
  [/^(query_timeout|query timeout|idle transaction timeout|transaction timeout)/, TIMED_OUT],
  [
    /^(no such (database|user)|bouncer config error|SSL required|unsupported startup parameter)|authentication failed/,
    LOCKED_OUT,
  ],
];

/** The server itself always says which of its routines raised an error. */
export function recognisePgbouncer(error: object): FullVerdict | undefined {
  if (readText(error, 'code') !== '08P01' || read(error, 'routine') !== undefined) return undefined;
  const message = readDriverMessage(error) ?? '';
  const known = BY_MESSAGE.find(([pattern]) => pattern.test(message))?.[1];
  return known ?? (readText(error, 'severity') === 'FATAL' ? INTERRUPTED : undefined);
}
