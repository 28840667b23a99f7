// All that is known of what earlier releases stored. It is converted here as it is read, and never written.
import { deriveKey, IdempotencyKey, IdempotencyKeys, type KeyRequest } from '../../../ledger/src/internal.js';
import { readText } from '../../../platform/src/internal.js';
import { UNDO_PREFIX } from '../steps/step-runner.js';
import type { StoredJob } from '../store/stored-job.js';
import type { Entry, KeyScheme } from './entry.js';

/** Release 0.1.0 numbered the keys of each target, whatever the payload. Work that it began must send the same keys. */
class NumberedKeys extends IdempotencyKeys {
  override issue(attempt: object, callKey: IdempotencyKey, { target }: KeyRequest): IdempotencyKey {
    return new IdempotencyKey(deriveKey(callKey.value, target, this.count(attempt, target)));
  }
}

/** A call that 0.1.0 deferred has no list of its keys, and may have sent numbered ones. */
export function keySchemeOf({ kind, keyUses }: StoredJob): KeyScheme {
  return kind === 'method' && !keyUses ? NumberedKeys : IdempotencyKeys;
}

/** Reads a journal's line in today's form. Returns `undefined` for a line that someone else logged. */
export function parseEntry(line: string, stepIds: Iterable<string>): Entry | undefined {
  let entry: Entry;
  try {
    // Release 0.2.0 began some lines with their format.
    entry = JSON.parse(line.replace(/^format 2 /, '')) as Entry;
  } catch {
    return undefined;
  }
  if (readText(entry, 'type') === undefined) return undefined;
  if (entry.type === 'began' && !entry.keysByPayload) return { ...entry, keyScheme: NumberedKeys };
  if (entry.type === 'replayed' && !entry.unchecked)
    return { ...entry, unchecked: { units: leftInDoubt([...stepIds]), at: 0 } };
  return entry;
}

/** Before format 3, a replay ended the doubt about every step, or about none once undoing had begun. */
function leftInDoubt(stepIds: readonly string[]): string[] {
  const steps = stepIds.filter((stepId) => !stepId.startsWith(UNDO_PREFIX));
  return steps.length < stepIds.length ? steps : [];
}
