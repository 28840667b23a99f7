import { createHash } from 'node:crypto';

/** A short name for any texts. It fits an index, and shows no user or address. */
export const digestOf = (...parts: readonly string[]): string =>
  createHash('sha256').update(JSON.stringify(parts)).digest('base64url').slice(0, 22);
