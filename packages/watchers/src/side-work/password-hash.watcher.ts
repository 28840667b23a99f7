import type { Watcher } from '../base/watcher.js';
import { HASHING } from '../node/crypto.watcher.js';

/** bcrypt's native addon is wrapped, since an ESM import has its own references to the public functions. */
export const bcryptWatcher: Watcher = {
  name: 'bcrypt',
  files: [
    {
      package: 'bcrypt',
      majors: [5, 6],
      path: /\.node$/,
      watch: (exports, watch) =>
        watch.wrapAsStep(exports, ['gen_salt', 'encrypt', 'compare'], HASHING, 'wait'),
    },
  ],
};

/** argon2 does not export its native function, so ESM must use the default import. */
export const argon2Watcher: Watcher = {
  name: 'argon2',
  files: [
    {
      package: 'argon2',
      majors: [0, 0],
      path: /^argon2\.c?js$/,
      watch: (exports, watch) => watch.wrapAsStep(exports, ['hash', 'verify'], HASHING, 'wait'),
    },
  ],
};
