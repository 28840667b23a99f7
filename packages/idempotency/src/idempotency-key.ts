import { createHash } from 'node:crypto';
import type { RecordId } from '../../core/src/index.js';
import { keyError } from './key-errors.js';

const MAX_LENGTH = 255;

const invalid = (problem: string): Error =>
  keyError('IDEMPOTENCY_KEY_INVALID', `The Idempotency-Key ${problem}`);

export const missingKey = (): Error => invalid('header is missing');

/** The key in a header, which the IETF's draft puts in quotes and most clients send bare. */
export function keyIn(values: readonly string[]): string | undefined {
  if (values.length === 0) return undefined;
  const text = values[0]!.trim();
  const [, quoted] = /^"((?:[^"\\]|\\["\\])*)"$/.exec(text) ?? [];
  // A proxy or a client joins two headers with a comma.
  if (values.length > 1 || (quoted === undefined && text.includes(',')))
    throw invalid('is given more than once');
  return checked(quoted?.replaceAll(/\\(.)/g, '$1') ?? text);
}

export function checked(key: string): string {
  if (key.trim() === '') throw invalid('is empty');
  if (key.length > MAX_LENGTH) throw invalid(`has ${key.length} characters, and may have ${MAX_LENGTH}`);
  return key;
}

/** Which record is meant. */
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
