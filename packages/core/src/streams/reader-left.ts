import type { Ledger } from '../../../ledger/src/internal.js';
import type { Call } from '../call/call.js';

/**
 * Calls `listener` when the client leaves the response, unless the handler has written to anything else since the
 * stream began, and so may be halfway through its work. The stream's own requests, such as a POST to a model, do not
 * count. Returns the function that stops listening.
 */
export function whenReaderLeaves(
  { request, root, operation }: Call,
  listener: () => void,
): (() => void) | undefined {
  if (!request?.onReaderLeft || !operation.runtime.watchers) return undefined;
  // A guarded handler's ledger is not always under its request's.
  const watched = [root.ledger.outermost, request.follow?.() ?? root.ledger.outermost];
  let hasHandlerWritten = false;
  const onWrite = (writer: Ledger): void => {
    // Detached work is under neither ledger.
    hasHandlerWritten ||= !root.ledger.encloses(writer) && watched.some((ledger) => ledger.encloses(writer));
  };
  for (const ledger of watched) (ledger.writeListeners ??= new Set()).add(onWrite);
  const stopListening = request.onReaderLeft(() => hasHandlerWritten || listener());
  return () => {
    for (const ledger of watched) ledger.writeListeners?.delete(onWrite);
    stopListening();
  };
}
