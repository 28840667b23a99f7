import { causeChain, hiddenAbortReasonOf } from '../../../errors/src/internal.js';
import { isObject, LRUCache, processWide } from '../../../platform/src/internal.js';
import type { Ledger, LedgerOwner } from './ledger.js';

const MAX_PRIMITIVE_REASONS = 100;
const MAX_KEY_LENGTH = 200;

/** The guarded calls inside which a signal was aborted. */
type Aborters = WeakSet<LedgerOwner>;

const reasons = processWide('abort-reasons', () => ({
  objects: new WeakMap<object, Aborters>(),
  primitives: new LRUCache<string, Aborters>({ max: MAX_PRIMITIVE_REASONS }),
}));

const keyOf = (reason: unknown): string => `${typeof reason} ${String(reason).slice(0, MAX_KEY_LENGTH)}`;

/** Remembers the reason of an abort, and the guarded calls inside which it happened. */
export function noteAbortReason(reason: unknown, innermost: Ledger | undefined): void {
  // A signal that follows another is aborted with the same reason.
  if (reason === undefined || (isObject(reason) && reasons.objects.has(reason))) return;
  const aborters: Aborters = new WeakSet();
  for (let ledger = innermost; ledger; ledger = ledger.parent) aborters.add(ledger.owner);
  if (isObject(reason)) reasons.objects.set(reason, aborters);
  else reasons.primitives.set(keyOf(reason), aborters);
}

/** The error, or one of its causes, is the reason of a signal. With a call, one that its own method aborted is left out. */
export function isAbortReason(error: unknown, outside?: LedgerOwner): boolean {
  return causeChain(error).some((link) => {
    const reason = hiddenAbortReasonOf(link) ?? link;
    const aborters = isObject(reason) ? reasons.objects.get(reason) : reasons.primitives.get(keyOf(reason));
    return aborters !== undefined && !(outside && aborters.has(outside));
  });
}
