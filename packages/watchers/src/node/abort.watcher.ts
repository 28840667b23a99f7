import { noteAbortReason } from '../../../ledger/src/internal.js';
import { nodeGlobal, wrap } from '../../../platform/src/internal.js';
import type { Watcher } from '../base/watcher.js';

/** `fetch` rejects with a signal's reason as it is, so nothing about such an error shows that it is an abort. */
export const abortWatcher: Watcher = {
  name: 'abort',
  start(watch) {
    // Not through `watch.wrap`, which would list it among the clients whose work is seen.
    for (const target of [nodeGlobal.AbortController.prototype, nodeGlobal.AbortSignal]) {
      const stop = wrap(target, 'abort', (self, args, abort) => {
        noteAbortReason(args[0], watch.context.ledger());
        return abort.apply(self, args);
      });
      if (stop) watch.onStop(stop);
    }
  },
};
