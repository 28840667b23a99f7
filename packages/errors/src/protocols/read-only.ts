import { readInteger, readText } from '../../../platform/src/internal.js';

const READ_ONLY_SQLSTATE = '25006';
const READ_ONLY_MYSQL_NUMBERS: readonly unknown[] = [1290, 1792, 1836];

/** Whether PostgreSQL, MySQL or Redis refused a write as read-only, as a former primary does after a failover. */
export function isReadOnlyRefusal(error: unknown): boolean {
  return (
    readText(error, 'code') === READ_ONLY_SQLSTATE ||
    READ_ONLY_MYSQL_NUMBERS.includes(readInteger(error, 'errno')) ||
    // Redis puts it after its own words when a script made the write.
    /^(ERR .*-)?READONLY /.test(readText(error, 'message') ?? '')
  );
}
