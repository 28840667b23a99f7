import { noteAbortReason } from '../../../ledger/src/internal.js';
import { nodeGlobal } from '../../../platform/src/internal.js';
import type { Watcher } from '../base/watcher.js';

/** `fetch` rejects with a signal's reason as it is, so nothing about such an error shows that it is an abort. */
export const abortWatcher: Watcher = {
  name: 'abort',
  start(watch) {
    for (const target of [nodeGlobal.AbortController.prototype, nodeGlobal.AbortSignal])
      watch.wrap(target, 'abort', (self, args, abort) => {
        noteAbortReason(args[0], watch.context.ledger());
        return abort.apply(self, args);
      });
    // The audit lists only the watchers that see work.
    watch.isActive = false;
  },
};
