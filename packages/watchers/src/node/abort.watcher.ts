import { causeChain, hiddenAbortReasonOf } from '../../../errors/src/internal.js';
import type { LedgerOwner } from '../../../ledger/src/internal.js';
import { isObject, LRUCache, nodeGlobal, processWide, wrap } from '../../../platform/src/internal.js';
import type { Watcher } from '../watching/watcher.js';

const MAX_PRIMITIVE_REASONS = 100;
const MAX_KEY_LENGTH = 200;

/** The guarded calls inside which a signal was aborted. */
type Aborters = WeakSet<LedgerOwner>;

const reasons = processWide('abort-reasons', () => ({
  objects: new WeakMap<object, Aborters>(),
  primitives: new LRUCache<string, Aborters>({ max: MAX_PRIMITIVE_REASONS }),
}));

const keyOf = (reason: unknown): string => `${typeof reason} ${String(reason).slice(0, MAX_KEY_LENGTH)}`;

/** `fetch` rejects with a signal's reason as it is, so nothing about such an error shows that it is an abort. */
export const abortWatcher: Watcher = {
  name: 'abort',
  start(watch) {
    const noteReason = (reason: unknown): void => {
      // A signal that follows another is aborted with the same reason.
      if (reason === undefined || (isObject(reason) && reasons.objects.has(reason))) return;
      const aborters: Aborters = new WeakSet();
      for (let ledger = watch.context.ledger(); ledger; ledger = ledger.parent) aborters.add(ledger.owner);
      if (isObject(reason)) reasons.objects.set(reason, aborters);
      else reasons.primitives.set(keyOf(reason), aborters);
    };
    // Not through `watch.wrap`, which would list it among the clients whose work is seen.
    for (const target of [nodeGlobal.AbortController.prototype, nodeGlobal.AbortSignal]) {
      const stop = wrap(target, 'abort', (self, args, abort) => {
        noteReason(args[0]);
        return abort.apply(self, args);
      });
      if (stop) watch.onStop(stop);
    }
  },
};

/** The error, or one of its causes, is the reason of a signal. With a call, one that its own method aborted is left out. */
export function isAbortReason(error: unknown, outside?: LedgerOwner): boolean {
  return causeChain(error).some((link) => {
    const reason = hiddenAbortReasonOf(link) ?? link;
    const aborters = isObject(reason) ? reasons.objects.get(reason) : reasons.primitives.get(keyOf(reason));
    return aborters !== undefined && !(outside && aborters.has(outside));
  });
}
