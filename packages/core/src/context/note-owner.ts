/** The work that a note of `runOnce` belongs to, which names the note and decides how long it lasts. */
export interface NoteOwner {
  /** The same in every run of the work, and in no other work. */
  readonly id: string;
  /** What `id` was before the app had tenants, if that differs. */
  readonly idBeforeTenants?: string;
  readonly job?: OwningJob;
  readonly record?: OwningRecord;
  /** For a deferred call: where it stood in the run that deferred it. */
  readonly deferredAt?: readonly string[];
}

export interface OwningJob {
  readonly queue: string;
  readonly ticket: string;
  /** Tells the job from a later one with its ticket. */
  readonly key: string;
  /** How long the queue keeps a finished job. */
  readonly keepMs: number;
}

export interface OwningRecord {
  readonly user: string | undefined;
  readonly key: string;
  readonly caller: string;
  readonly content: string;
  readonly keepMs: number;
  /** The error for a request that finds the note of another request with its key. */
  refusal(reason: 'other-caller' | 'reused'): Error;
}
