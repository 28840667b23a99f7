import { ConfigurationError } from '../../../errors/src/index.js';
import { isReadOnlyRefusal } from '../../../errors/src/internal.js';
import { read, readText } from '../../../platform/src/internal.js';

/** PostgreSQL could not be reached, is read-only, or did not answer. The message names the server, and no secret. */
export class PostgresUnavailableError extends Error {
  override readonly name = 'PostgresUnavailableError';

  constructor(
    message: string,
    /** False if the statement is known to have changed nothing. */
    readonly mayHaveRun: boolean,
    cause?: unknown,
  ) {
    super(message, { cause });
  }
}

/** The SQLSTATEs with which a server or a pooler ends a connection. */
const DISCONNECTED = /^(08|57P|25P03)/;
/** The schema, one of its tables or one of its functions does not exist. */
const MISSING_OBJECT = /^(3F000|42P01|42883)$/;

const CHECK_LOGIN = 'check the user and the password in `connection`';
const CHECK_DATABASE = 'create the database, or correct its name in `connection`';
const CHECK_TLS = 'check `sslmode` or `ssl` in `connection`';
const CHECK_POOLER =
  'run PgBouncer in transaction mode, and keep settings that it does not pass on out of `connection`';
const GRANT_RIGHTS =
  'grant this user USAGE on the schema breakwater, and SELECT, INSERT, UPDATE and DELETE on all its tables. If the ' +
  'schema is not there yet, have an owner run `postgresSchema` first, or grant this user CREATE on the database';

/** What waiting will not mend, by SQLSTATE or, for PgBouncer and pg itself, by message. */
const FIXES: readonly (readonly [pattern: RegExp, fix: string])[] = [
  [/^28|authentication failed|no such user|password must be|no PostgreSQL user name/i, CHECK_LOGIN],
  [/^3D000|^08P01 (no such database|bouncer config error)/, CHECK_DATABASE],
  [/^08P01 (unsupported startup parameter|.*statement pooling)/, CHECK_POOLER],
  [/^42501/, GRANT_RIGHTS],
  [/does not support SSL|SSL required|self.signed certificate|unable to verify|ERR_TLS_CERT/, CHECK_TLS],
];

/** The SQLSTATE, if the error is the server's own answer. */
export const sqlStateOf = (error: unknown): string | undefined =>
  read(error, 'severity') === undefined ? undefined : readText(error, 'code');

export const isMissingObject = (error: unknown): boolean => MISSING_OBJECT.test(sqlStateOf(error) ?? '');

export function readOnlyError(server: string, cause?: unknown): PostgresUnavailableError {
  const message = `${server} is read-only; point \`connection\` at the primary, and check default_transaction_read_only.`;
  return new PostgresUnavailableError(message, false, cause);
}

/** Turns an error of pg into one that names the cause and the fix. The server's refusal of a statement stays as it is. */
export function explain(error: unknown, server: string, wasSent: boolean): unknown {
  if (error instanceof PostgresUnavailableError || error instanceof ConfigurationError) return error;
  const [state, code = ''] = [sqlStateOf(error), readText(error, 'code')];
  const problem = readText(error, 'message') || code;
  if (isReadOnlyRefusal(error)) return readOnlyError(server, error);

  // A message about a statement may quote the app's data, so only its code is compared.
  const isRefusal = wasSent && state !== undefined && !DISCONNECTED.test(state);
  const fix = FIXES.find(([pattern]) => pattern.test(isRefusal ? code : `${code} ${problem}`))?.[1];
  if (fix) return new ConfigurationError(`${server} refused Breakwater (${problem}); ${fix}.`);
  if (isRefusal) return error;
  const message = wasSent
    ? `The connection to ${server} was lost (${problem}).`
    : `${server} cannot be reached (${problem}); check that it runs, and the host and port in \`connection\`.`;
  return new PostgresUnavailableError(message, wasSent, error);
}
