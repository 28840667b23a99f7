import { namesOf, readInteger, readText } from '../../../platform/src/internal.js';
import { table } from '../verdict/table.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  BAD_COMMAND,
  CANCELLED,
  CONFLICTED,
  CONTENDED,
  INTERRUPTED,
  LOCKED_OUT,
  TIMED_OUT,
  REJECTED_FOR_NOW,
  UNREACHABLE,
  VIOLATION,
} from '../verdict/verdicts.js';

/** Error numbers of SQL Server and Azure SQL. */
export const bySqlServerNumber = table<number>(
  // A deadlock's victim; conflicts under snapshot isolation and in memory-optimized tables.
  [CONFLICTED, [1205, 3960, 41301, 41302, 41305, 41325]],
  [CONTENDED, [1222]],
  // Duplicates, foreign keys and CHECK, NOT NULL; a THROW or RAISERROR of the app's.
  [VIOLATION, [2601, 2627, 547, 515, 50000]],
  // Not available yet, busy, or at a resource limit.
  [REJECTED_FOR_NOW, [4060, 4221, 10928, 10929, 40501, 40613, 49918, 49919, 49920]],
  // A failover may have come after the commit.
  [INTERRUPTED, [40197, 6005]],
  // Login failed, permission denied, a full log or file.
  [LOCKED_OUT, [18456, 229, 230, 9002, 1105]],
  // Syntax, unknown names, values that do not fit.
  [BAD_COMMAND, [102, 156, 207, 208, 245, 2628, 2812, 8114, 8152]],
);

/** What tedious and mssql throw by themselves. */
const byCode = table<string>(
  [TIMED_OUT, ['ETIMEOUT']],
  [INTERRUPTED, ['ESOCKET', 'ECONNCLOSED', 'ECLOSE']],
  [LOCKED_OUT, ['ELOGIN']],
  [CANCELLED, ['ECANCEL']],
);

/** Azure SQL turns a login away while a database moves, wakes or is busy. tedious keeps only the words. */
const NOT_YET =
  /is not currently available|service is currently busy|^Cannot process |^Resource ID|encountered an error processing/;

export function recogniseSqlServer(error: object): FullVerdict | undefined {
  if (!namesOf(error).some((name) => /^(RequestError|ConnectionError|MSSQLError)$/.test(name)))
    return undefined;
  const code = readText(error, 'code');
  const number = code === 'EREQUEST' ? readInteger(error, 'number') : undefined;
  // A batch may go on after one statement has failed.
  const byNumber = number === undefined ? undefined : bySqlServerNumber(Math.min(number, 50_000));
  if (byNumber) return byNumber === CONTENDED ? { ...CONTENDED, delivery: 'unknown' } : byNumber;

  if (code === 'ELOGIN' && NOT_YET.test(readText(error, 'message') ?? '')) return UNREACHABLE;

  const found = byCode(code);
  const isConnecting = readText(error, 'message')?.startsWith('Failed to connect to');
  return found && isConnecting ? { ...found, delivery: 'not-sent' } : found;
}
