import type { StartWatchers } from '../../ledger/src/internal.js';
import { processWide } from '../../platform/src/internal.js';
import type { WatcherSet } from './lifecycle/watcher-set.js';
import * as lazy from './watchers.lazy.js';

const shared = processWide('watchers', () => ({ running: undefined as WatcherSet | undefined }));

/** The watchers start for the first app or policy that wants them, and stop after the last. */
export const startWatchers: StartWatchers = (context) => {
  if (!lazy.hasNodeBindings()) return undefined;
  const set = (shared.running ??= new lazy.WatcherSet(lazy.WATCHERS, context));
  let isStopped = false;
  set.users += 1;
  set.scan();
  return {
    get active() {
      return isStopped ? [] : set.active;
    },
    checkBuiltIns: () => (isStopped ? undefined : set.checkBuiltIns()),
    findClients: async (objects) => (isStopped ? undefined : set.findClients(objects)),
    stop() {
      if (!isStopped && --set.users === 0) {
        shared.running = undefined;
        set.stop();
      }
      isStopped = true;
    },
  };
};
