import type { Call, HasJob, NoteStore, Tenant } from '../../../core/src/internal.js';
import { CLEAN_BATCH } from '../connection/cleaner.js';
import type { Database } from '../connection/database.js';
import { toStoredText } from '../connection/stored-text.js';
import * as lazy from './run-once.lazy.js';

/** A job that outlasts its queue's `keepFinishedFor`, as a dead letter does, is looked for at least this often. */
const MAX_RECHECK_MS = 3_600_000;

const DELETE_EXPIRED = `delete from breakwater.notes where ctid = any (array(
  select ctid from breakwater.notes where queue is null and expires_at < now() and not exists (
    select from breakwater.records where prefix = notes.prefix and owner = record_owner and key = record_key)
  limit ${CLEAN_BATCH} for update skip locked)) returning 1`;

/** Postpones the notes that it gives, so that no other process asks about their jobs too. */
const TAKE_DUE = `update breakwater.notes
set expires_at = breakwater.from_now(least(keep_ms, ${MAX_RECHECK_MS}))
where ctid = any (array(
  select ctid from breakwater.notes where prefix = $1 and queue = $2 and expires_at < now()
  limit ${CLEAN_BATCH} for update skip locked)) returning name, job`;

/** A deferred call that was submitted again may have written a note of the same name since. */
const DELETE_OF_JOBS = `delete from breakwater.notes using unnest($1::text[], $2::text[]) as gone (name, job)
  where notes.name = gone.name and notes.job = gone.job`;

type JobNote = Readonly<Record<'name' | 'job', string>>;

/** The store's side of `runOnce`. Every process cleans old notes away; the rest is loaded at its first use. */
export class PostgresNotes implements NoteStore {
  private readonly queues = new Map<string, HasJob>();
  private runner: lazy.RunOnce | undefined;

  constructor(
    private readonly database: Database,
    private readonly prefix: string,
  ) {}

  runOnce(transaction: unknown, work: unknown, options: unknown, tenant: Tenant): Promise<unknown> {
    return (this.runner ??= new lazy.RunOnce(this.database, this.prefix)).run(
      transaction,
      work,
      options,
      tenant,
    );
  }

  handOver(call: Call): ReturnType<NoteStore['handOver']> {
    return lazy.handOver(call);
  }

  followQueue(queue: string, hasJob: HasJob | undefined): void {
    if (hasJob) this.queues.set(queue, hasJob);
    else this.queues.delete(queue);
  }

  /** Looks at one batch of each kind, and returns how many notes that was. */
  async clean(): Promise<number> {
    let count = (await this.database.query(DELETE_EXPIRED)).length;
    for (const queue of this.queues.keys()) count += await this.cleanAfterJobs(queue);
    return count;
  }

  /** Asks the queue, since its jobs may be in Redis. */
  private async cleanAfterJobs(queue: string): Promise<number> {
    const due = await this.database.query<JobNote>(TAKE_DUE, [this.prefix, toStoredText(queue)]);
    const gone: JobNote[] = [];
    for (const note of due) {
      const hasJob = this.queues.get(queue);
      if (!hasJob) return 0;
      if (!(await hasJob(JSON.parse(note.job) as Parameters<HasJob>[0]))) gone.push(note);
    }
    if (gone.length > 0)
      await this.database.query(DELETE_OF_JOBS, [gone.map(({ name }) => name), gone.map(({ job }) => job)]);
    return due.length;
  }
}
