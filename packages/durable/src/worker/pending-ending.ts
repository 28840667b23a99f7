import type { Entry, EntryOf } from '../journal/entry.js';
import type { Journal } from '../journal/journal.js';
import type { ClaimedJob } from '../store/job-store.js';
import { reviveDeadJob } from './revive-dead-job.js';

/** Holds back a step's success for a moment, so that it shares one write with the entry that follows it. */
export class PendingEnding {
  private ending: EntryOf<'ended'> | undefined;
  /** The latest write of an ending. It gives false if the claim had been lost. */
  private written: Promise<boolean> | undefined;

  constructor(
    private readonly job: ClaimedJob,
    private readonly journal: Journal,
  ) {}

  /** The caller must go on to `append` or `flush` without waiting for anything. */
  hold(ending: EntryOf<'ended'>): void {
    this.ending = ending;
  }

  /** Appends an entry after the pending ending. Returns false, with only the ending stored, if the claim has been lost. */
  async append(entry: Entry): Promise<boolean> {
    const ending = this.take();
    if (ending) return (this.written = this.writeTogether(ending, entry));
    if (this.written && !(await this.written)) return false;
    await this.journal.append(entry);
    return true;
  }

  /** Returns nothing if no ending has been held back. */
  flush(): Promise<unknown> | undefined {
    const ending = this.take();
    if (ending) this.written = this.write(ending).then(() => true);
    return this.written;
  }

  /** Stores an ending at once, after the pending one, with or without the claim. */
  async write(ending: EntryOf<'ended'>): Promise<void> {
    if (this.ending) await this.flush();
    await this.journal.append(ending);
    // Another worker may have made the job a dead letter while this one was stalled.
    if (this.journal.isDead) await reviveDeadJob(this.job, this.journal);
  }

  private take(): EntryOf<'ended'> | undefined {
    const { ending } = this;
    this.ending = undefined;
    return ending;
  }

  /** An outage may delay the write past the claim. A step that began then would be in doubt, though it never ran. */
  private async writeTogether(ending: EntryOf<'ended'>, next: Entry): Promise<boolean> {
    const isHeld = await this.journal.appendThrough((lines) => this.job.appendIfHeld(lines), [ending, next]);
    if (!isHeld) await this.write(ending);
    return isHeld;
  }
}
