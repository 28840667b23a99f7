import { read } from '../../../platform/src/internal.js';

export const NO_PRIVILEGE = '42501';
export const MISSING_SCHEMA = '3F000';

const WRAPPERS = ['cause', 'driverError', 'original', 'meta', 'driverAdapterError'];
const MAX_DEPTH = 4;

/** Each ORM keeps the server's SQLSTATE in a place of its own. */
export function hasSqlState(error: unknown, states: readonly unknown[], depth = 0): boolean {
  if (error === undefined || depth > MAX_DEPTH) return false;
  if (states.includes(read(error, 'code')) || states.includes(read(error, 'originalCode'))) return true;
  return WRAPPERS.some((name) => hasSqlState(read(error, name), states, depth + 1));
}
