import { createHash } from 'node:crypto';
import { ConfigurationError, ProgrammingException } from '../../../errors/src/index.js';
import type { Call } from './call.js';

/** A user's function from a method's arguments to a key. */
export type KeyFunction = (...args: never[]) => unknown;

/** The arguments of a function that was run with none given. */
export const NO_ARGUMENTS: readonly unknown[] = [];

const LONGEST_PLAIN_KEY = 128;

/** Keys come from input, so a long one is kept as its digest. */
export function boundedKey(key: string): string {
  return key.length <= LONGEST_PLAIN_KEY ? key : createHash('sha256').update(key).digest('base64url');
}

/** The key of this call, or `undefined` if it is empty or missing. */
export function keyOf(call: Call, keyFunction: KeyFunction): string | undefined {
  if (call.work.args === NO_ARGUMENTS && keyFunction.length > 0) {
    throw new ConfigurationError(
      `${call.operation.name}: a key function takes arguments, and there are none; pass them as in execute(fn, { args: [id] }).`,
    );
  }
  const key: unknown = Reflect.apply(keyFunction, call.work.self, call.work.args);
  if (key === undefined || key === null || key === '') return undefined;
  if (typeof key === 'string' || typeof key === 'number' || typeof key === 'bigint')
    return boundedKey(String(key));
  // Turned into text, every object or promise would be the same key.
  throw new ProgrammingException(
    `${call.operation.name}: the key function returned a value of type ${typeof key}; it must return a string, synchronously.`,
  );
}
