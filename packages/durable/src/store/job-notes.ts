// Ties the notes of `runOnce` to their jobs, whichever store the jobs are in.
import type { Store } from '../../../core/src/index.js';
import type { NoteOwner, Runtime } from '../../../core/src/internal.js';
import type { JobsSettings } from '../options/jobs.options.js';
import type { StoredJob } from './stored-job.js';

export const notesOf = ({ settings }: Runtime): Store['notes'] =>
  (settings as { store?: Store }).store?.notes;

/** Two queues may have one prefix, as while an app moves from Redis to PostgreSQL. */
export const queueIdOf = ({ entry, queueName }: JobsSettings): string => `${entry} ${queueName}`;

/** A job's key is made at its submission, so a ticket that is used anew names new work. */
export function noteOwnerOf(job: StoredJob, stepId: string, settings: JobsSettings): NoteOwner {
  const { ticket, idempotencyKey: key } = job;
  return {
    id: JSON.stringify(['job', key, stepId]),
    ...job.noteOwner,
    job: { queue: queueIdOf(settings), ticket, key, keepMs: settings.keepFinishedFor },
  };
}
