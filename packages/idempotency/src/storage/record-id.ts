import { createHash } from 'node:crypto';
import type { RecordId } from '../../../core/src/index.js';

/** Identifies one record. */
export interface KeyName {
  /** The handler, as `Class.method`. */
  readonly operation: string;
  readonly key: string;
  /** The user's id, or what the `scope` function gave. Leave it out where keys are shared. */
  readonly scope?: string | number | undefined;
}

const digestOf = (...parts: readonly unknown[]): string =>
  createHash('sha256').update(JSON.stringify(parts)).digest('base64url');

export function recordIdOf({ operation, key, scope }: KeyName): RecordId {
  const user = scope === undefined ? undefined : digestOf(String(scope));
  return { user, key: digestOf(operation, user, key) };
}
