// A pool's watcher explains a wait, and marks no socket as known: an unwatched driver may use the same pool.
import { read } from '../../../platform/src/internal.js';
import { CONNECTION_WAIT } from '../base/connection-steps.js';
import { type Outcome, whenSettled } from '../base/outcome.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';

function watchWaits(prototype: unknown, method: string, watch: Watch): void {
  watch.wrap(prototype, method, (pool, args, acquire) => {
    watch.context.marker()?.noteCheckOut?.();
    const result = acquire.apply(pool, args);
    const wait = watch.step(CONNECTION_WAIT, 'wait');
    const outcome: Outcome = (error) => wait?.finish(error);
    return wait ? whenSettled(result, outcome) : result;
  });
}

export const knexWatcher: Watcher = {
  name: 'knex',
  files: [
    {
      package: 'knex',
      majors: [2, 3],
      path: /^lib\/client\.js$/,
      watch: (exports, watch) => watchWaits(read(exports, 'prototype'), 'acquireConnection', watch),
    },
  ],
};

/** Sequelize also waits outside its pool, to learn the server's version. */
export const sequelizeWatcher: Watcher = {
  name: 'sequelize',
  files: [
    {
      package: 'sequelize',
      majors: [6, 6],
      path: /^lib\/dialects\/abstract\/connection-manager\.js$/,
      watch: (exports, watch) => watchWaits(read(exports, 'prototype'), 'getConnection', watch),
    },
  ],
};
