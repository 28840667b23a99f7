import { readInteger, readText } from '../../../platform/src/internal.js';

const READ_ONLY_SQLSTATE = '25006';
const READ_ONLY_MYSQL_NUMBERS: readonly unknown[] = [1792, 1836];
/** MySQL gives this number for every option that forbids a statement, and names the option. */
const FORBIDDEN_BY_OPTION = 1290;

/** Whether PostgreSQL, MySQL or Redis refused a write as read-only, as a former primary does after a failover. */
export function isReadOnlyRefusal(error: unknown): boolean {
  const [number, message = ''] = [readInteger(error, 'errno'), readText(error, 'message')];
  if (number === FORBIDDEN_BY_OPTION) return /read.only/i.test(message);
  if (readText(error, 'code') === READ_ONLY_SQLSTATE || READ_ONLY_MYSQL_NUMBERS.includes(number)) return true;
  // Redis 6 puts a script's error inside its own.
  return /^(ERR .* -)?READONLY /.test(message);
}
