import { outsideCall } from '../../../core/src/internal.js';
import type { IdempotencyKeys } from '../../../ledger/src/internal.js';
import type { StoredJob } from '../store/stored-job.js';
import type { Journal } from './journal.js';
import { keySchemeOf } from './old-formats.js';

/** Keeps a step's idempotency keys in the journal, so that a later try never sends its work under another. */
export function keysOf(job: StoredJob, journal: Journal, stepId: string): IdempotencyKeys {
  const beforeQueueing = journal.wasReplayed ? [] : (job.keyUses ?? []);
  const Keys = journal.keySchemes.get(stepId) ?? keySchemeOf(job);
  let stored: Promise<unknown> = Promise.resolve();
  return new Keys({
    earlier: [...beforeQueueing, ...(journal.keyUses.get(stepId) ?? [])],
    wasInDoubt: journal.steps.get(stepId)?.wasInDoubt === true,
    record(use) {
      const written = outsideCall(() => journal.append({ type: 'keyed', of: stepId, ...use }));
      stored = Promise.all([stored, written]);
      // Whoever flushes is told of a failure.
      stored.catch(() => undefined);
    },
    async flush() {
      await stored;
    },
  });
}
