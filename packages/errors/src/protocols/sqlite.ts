import { readInteger, readText } from '../../../platform/src/internal.js';
import { table } from '../verdict/table.js';
import type { FullVerdict } from '../verdict/verdict.js';
import { BAD_COMMAND, BROKEN, CANCELLED, CONTENDED, LOCKED_OUT, VIOLATION } from '../verdict/verdicts.js';

/** SQLite's primary result codes, by number and by name. */
// prettier-ignore
export const bySqliteCode = table<number | string>(
  [CONTENDED, [5, 'BUSY', 6, 'LOCKED']],
  [VIOLATION, [19, 'CONSTRAINT']],
  [LOCKED_OUT, [3, 'PERM', 8, 'READONLY', 13, 'FULL', 14, 'CANTOPEN', 23, 'AUTH']],
  [BROKEN, [7, 'NOMEM', 10, 'IOERR', 11, 'CORRUPT', 26, 'NOTADB']],
  [CANCELLED, [9, 'INTERRUPT']],
  [BAD_COMMAND, [1, 'ERROR', 18, 'TOOBIG', 20, 'MISMATCH', 21, 'MISUSE', 25, 'RANGE']],
);

/** better-sqlite3, sqlite3, libsql and node:sqlite. An extended code has its primary one in the lowest byte. */
export function recogniseSqlite(error: object): FullVerdict | undefined {
  const code = readText(error, 'code');
  if (code === 'ERR_SQLITE_ERROR') return bySqliteCode((readInteger(error, 'errcode') ?? 0) & 0xff);
  return code?.startsWith('SQLITE_') ? bySqliteCode(code.split('_')[1]) : undefined;
}
