import { outsideCall } from '../../../core/src/internal.js';
import type { KeyHistory } from '../../../ledger/src/internal.js';
import type { Journal } from './journal.js';
import type { StoredJob } from './stored-job.js';

/** Keeps a unit's idempotency keys in the journal, so that a later try never sends its work under another. */
export function keyHistoryOf(job: StoredJob, journal: Journal, unit: string): KeyHistory {
  const beforeQueueing = journal.wasReplayed ? [] : (job.keyUses ?? []);
  const wasDeferredWithNumbers = job.kind === 'method' && !job.keyUses;
  let stored: Promise<unknown> = Promise.resolve();
  return {
    earlier: [...beforeQueueing, ...(journal.keyUses.get(unit) ?? [])],
    isByOrder: wasDeferredWithNumbers || journal.numberedUnits.has(unit),
    wasInDoubt: journal.units.get(unit)?.wasInDoubt === true,
    record(use) {
      stored = Promise.all([stored, outsideCall(() => journal.append({ type: 'keyed', of: unit, ...use }))]);
      // Whoever flushes is told of a failure.
      stored.catch(() => undefined);
    },
    async flush() {
      await stored;
    },
  };
}
