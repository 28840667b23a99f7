import { pbkdf2, randomBytes, scrypt } from 'node:crypto';
import { nodeGlobal, processWide, read, wrap } from '../../../platform/src/internal.js';
import type { Watcher } from '../watching/watcher.js';

export const HASHING = { seen: 'a password hash' };

/**
 * The classes of the jobs behind these functions, which Node does not export. The functions themselves cannot be
 * wrapped, since apps `promisify` them as they load. So each is run once, and its job is caught as it is set up.
 */
function jobPrototypes(): object[] {
  const prototypes: object[] = [];
  const root = nodeGlobal.Object.prototype;
  const ignore = (): void => undefined;
  function set(this: object, value: unknown): void {
    prototypes.push(Object.getPrototypeOf(this) as object);
    Object.defineProperty(this, 'ondone', { value });
  }
  Object.defineProperty(root, 'ondone', { set, configurable: true });
  try {
    randomBytes(1, ignore);
    pbkdf2('', '', 1, 1, 'sha256', ignore);
    scrypt('', '', 1, { N: 2, r: 1 }, ignore);
  } finally {
    Reflect.deleteProperty(root, 'ondone');
  }
  return prototypes;
}

/** Explains the wait for scrypt, pbkdf2, and the random bytes of a salt. */
export const cryptoWatcher: Watcher = {
  name: 'crypto',
  start(watch) {
    for (const prototype of processWide('crypto-jobs', jobPrototypes))
      watch.wrap(prototype, 'run', (job, args, run) => {
        const step = read(job, 'ondone') ? watch.step(HASHING, 'wait') : undefined;
        if (step) wrap(job, 'ondone', (self, results, done) => (step.end(), done.apply(self, results)));
        return run.apply(job, args);
      });
  },
};
