import { ConfigurationError } from '../../../errors/src/index.js';
import { boolean, keyPrefix, option, requireVersion } from '../../../options/src/internal.js';
import { isObject, read, readText } from '../../../platform/src/internal.js';
import { loadPg, type PgDriver } from './load-pg.cjs';

/** What `postgresStore` and `postgresJobs` both accept. */
export interface PostgresOptions {
  /** A `postgres://` URL, or the options of a pg `Pool`. We open a pool of our own, of 5 connections unless `max` is set. */
  readonly connection: string | object;
  /** Keeps apps apart that use one database. Processes with the same prefix share their state. */
  readonly prefix: string;
  /** Creates and migrates the schema `breakwater` at the start. Default `true`. */
  readonly migrate?: boolean;
}

/** An unescaped `/` or `#` in a password would put a part of it into the host or the database, and so into messages. */
const CUT_PASSWORD = /^\w+:\/\/[^/?#]*[/#][^?]*@/;

const isUrl = (input: unknown): input is string =>
  typeof input === 'string' &&
  /^(postgres(ql)?:\/\/|socket:|\/)/i.test(input.trim()) &&
  !CUT_PASSWORD.test(input.trim());

function toConnection(input: unknown): string | object | undefined {
  if (isUrl(input)) return input.trim();
  if (!isObject(input) || Array.isArray(input) || input instanceof URL) return undefined;
  // For a client, a pool, an ORM's options or an unset URL, pg would fall back to its defaults: maybe another database.
  if (typeof read(input, 'query') === 'function' || 'url' in input || 'username' in input) return undefined;
  if (!('connectionString' in input)) return input;
  const url = input.connectionString;
  return isUrl(url) || (url === undefined && 'host' in input) ? input : undefined;
}

/** The required options and the others, for `settingsWith`. */
export const postgresShape = {
  needed: {
    connection: option(
      'use a URL such as "postgres://user:password@host/database", with the password percent-encoded, or the options of a pg Pool',
      toConnection,
    ),
    prefix: keyPrefix,
  },
  optional: { migrate: boolean },
};

/** pg is an optional peer, and is loaded only when `entry` is called. */
export function requirePg(entry: string): PgDriver {
  requireVersion('pg', '8.11.0', entry);
  const loaded = loadPg();
  if (!('error' in loaded)) return loaded;
  const [problem] = String(readText(loaded.error, 'message')).split('\n');
  throw new ConfigurationError(`${entry} needs pg (${problem}); install it with "npm install pg".`);
}
