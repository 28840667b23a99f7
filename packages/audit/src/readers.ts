import type { Dependency } from '../../core/src/index.js';
import { MAX_METHODS } from '../../ledger/src/internal.js';

/** A method with such a name may write on a path that has not run yet, or through another guarded method. */
const WRITING_NAME =
  /\.(add|apply|approve|book|cancel|charge|checkout|checkOut|create|delete|import|insert|mark|pay|place|process|publish|put|refund|register|remove|reserve|save|send|set|store|submit|sync|transfer|update|upload|upsert|write)([A-Z_\d]\w*)?$/;

/** Whether a guarded method was seen to read, and nothing suggests that it writes. No fallback can stand in for a write. */
export function onlyReads(operation: string, dependencies: readonly Dependency[]): boolean {
  let wasSeen = false;
  for (const { guardedBy } of dependencies) {
    const seen = guardedBy.find((each) => each.operation === operation);
    // A full list does not show all that call the dependency.
    if (seen ? seen.writes : guardedBy.length >= MAX_METHODS) return false;
    wasSeen ||= seen !== undefined;
  }
  return wasSeen && !WRITING_NAME.test(operation);
}
