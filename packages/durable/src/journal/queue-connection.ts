import { runInScope } from '../../../core/src/internal.js';
import { LRUCache } from '../../../platform/src/internal.js';
import type { ClaimedJob, JobRecord, JobStore } from '../store/job-store.js';
import { QueueTimeout } from '../store/queue-timeout.js';
import { Journal } from './journal.js';

const CACHED_JOURNAL_BYTES = 32 * 2 ** 20;
/** With this, no more than 1,000 are kept. */
const MIN_JOURNAL_BYTES = 32 * 2 ** 10;

type FoundJob = JobRecord & Pick<ClaimedJob, 'hadEmptyLog'>;

export type OpenStore = (onError: (error: unknown) => void) => JobStore;

/** One app's access to its job store and the journals in it. The store is opened on first use. */
export class QueueConnection {
  private readonly timeout = new QueueTimeout();
  private opened: JobStore | undefined;
  /** A plan is woken once per callback, and would otherwise read all its steps each time. */
  private readonly journals = new LRUCache<string, Journal>({
    maxSize: CACHED_JOURNAL_BYTES,
    sizeCalculation: ({ bytes }) => Math.max(bytes, MIN_JOURNAL_BYTES),
  });

  constructor(
    private readonly openStore: OpenStore,
    readonly onError: (error: unknown) => void,
  ) {}

  get store(): JobStore {
    // The store's connections and timers outlive whatever request first needed them.
    return (this.opened ??= runInScope(undefined, () => this.openStore(this.onError)));
  }

  /** Uses the store, within the time limit. `ticket` is for the error. */
  run<Result>(ticket: string | undefined, command: (store: JobStore) => Promise<Result>): Promise<Result> {
    return this.timeout.run(ticket, () => command(this.store));
  }

  journalOf(job: FoundJob): Promise<Journal> {
    return job.data?.kind === 'plan' ? this.journalOfPlan(job) : readJournal(job);
  }

  async close(): Promise<void> {
    await this.opened?.close();
  }

  private async journalOfPlan(job: FoundJob): Promise<Journal> {
    // A ticket may be used again, and its idempotency key never is.
    const key = `${job.data.ticket} ${job.data.idempotencyKey}`;
    let journal = this.journals.get(key);
    await journal?.catchUp();
    if (!journal || journal.hasShrunk) journal = await readJournal(job);
    // Taken out first, so that its size is counted anew.
    this.journals.delete(key);
    this.journals.set(key, journal);
    return journal;
  }
}

function readJournal({ log, hadEmptyLog }: FoundJob): Promise<Journal> {
  return hadEmptyLog ? Promise.resolve(new Journal(log)) : Journal.read(log);
}
