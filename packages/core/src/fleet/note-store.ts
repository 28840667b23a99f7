import type { Call } from '../call/call.js';
import type { NoteOwner, OwningJob } from '../context/note-owner.js';

/** Whether the queue still has this job, in any state. */
export type HasJob = (job: Pick<OwningJob, 'ticket' | 'key'>) => Promise<boolean>;

/** `runOnce`, in a store that shares a database with the app's transactions. */
export interface NoteStore {
  runOnce(
    transaction: unknown,
    work: unknown,
    options: unknown,
    tenant: string | null | undefined,
  ): Promise<unknown>;
  /** What the job of a deferred call needs in order to find the notes that the call may have written. */
  handOver(call: Call): Pick<NoteOwner, 'id' | 'deferredAt'> | undefined;
  /** From now on, the notes of this queue's jobs are deleted once their jobs are gone. `undefined` ends that. */
  followQueue(queue: string, hasJob: HasJob | undefined): void;
}
