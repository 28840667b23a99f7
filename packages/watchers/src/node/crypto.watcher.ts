import crypto from 'node:crypto';
import type { Watcher } from '../base/watcher.js';
import { watchBuiltInWaits } from './built-in-waits.js';

export const HASHING = { seen: 'a password hash' };

/** Explains the wait for scrypt, pbkdf2, and the random bytes of a salt. */
export const cryptoWatcher: Watcher = {
  name: 'crypto',
  start: (watch) =>
    watchBuiltInWaits(watch, {
      name: HASHING,
      kind: 'wait',
      functions: /^(scrypt|pbkdf2|randomBytes)$/,
      withCallbacks: [crypto],
    }),
};
