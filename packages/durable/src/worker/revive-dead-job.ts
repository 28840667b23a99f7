import { startTimer } from '../../../platform/src/internal.js';
import type { Journal } from '../journal/journal.js';
import type { JobRecord } from '../store/job-store.js';

const REVIVAL_TRIES = 20;
const REVIVAL_PAUSE_MS = 100;

/** Queues a dead letter again, because its worker has reported after all. */
export async function reviveDeadJob(job: JobRecord, journal: Journal): Promise<void> {
  await journal.append({ type: 'revived' });
  // The worker that recorded the death may not yet have told the store.
  for (let tries = 0; tries < REVIVAL_TRIES && !(await job.requeue()); tries++)
    await new Promise<void>((resolve) => startTimer(REVIVAL_PAUSE_MS, resolve, false));
}
