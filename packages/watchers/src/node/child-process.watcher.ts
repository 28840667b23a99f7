import { ChildProcess } from 'node:child_process';
import { hazardOf } from '../../../ledger/src/internal.js';
import type { Around } from '../../../platform/src/internal.js';
import type { Watcher } from '../base/watcher.js';
import { nodeBinding } from './node-binding.js';

export const CHILD_PROCESS = hazardOf('send', { seen: 'a child process' });

/** Nobody can tell what a child process does, so to start one is to write. */
export const childProcessWatcher: Watcher = {
  name: 'child_process',
  start(watch) {
    const { context } = watch;
    const spawning: Around<object> = (self, args, spawn) => {
      if (!context.marker()?.accountsFor?.(self)) context.ledger()?.noteSend(CHILD_PROCESS);
      return spawn.apply(self, args);
    };
    watch.wrap(ChildProcess.prototype, 'spawn', spawning);
    watch.wrap(nodeBinding('spawn_sync'), 'spawn', spawning);
  },
};
