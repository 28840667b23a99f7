import { keyError } from './key-errors.js';

const MAX_LENGTH = 255;

const invalid = (problem: string): Error =>
  keyError('IDEMPOTENCY_KEY_INVALID', `The Idempotency-Key ${problem}`);

export const missingKeyError = (): Error => invalid('header is missing');

/** Reads the header's value, which the IETF draft puts in quotes and most clients send without. */
export function parseKeyHeader(value: string, headerCount: number): string {
  const text = value.trim();
  const [, quoted] = /^"((?:[^"\\]|\\["\\])*)"$/.exec(text) ?? [];
  // A proxy or a client joins two headers with a comma.
  if (headerCount > 1 || (quoted === undefined && text.includes(',')))
    throw invalid('is given more than once');
  return validateKey(quoted?.replaceAll(/\\(.)/g, '$1') ?? text);
}

export function validateKey(key: string): string {
  if (key.trim() === '') throw invalid('is empty');
  if (key.length > MAX_LENGTH) throw invalid(`has ${key.length} characters, and may have ${MAX_LENGTH}`);
  return key;
}
