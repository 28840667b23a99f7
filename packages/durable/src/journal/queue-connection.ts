import { runInScope } from '../../../core/src/internal.js';
import { LRUCache } from '../../../platform/src/internal.js';
import type { ClaimedJob, JobRecord, JobStore } from '../store/job-store.js';
import { QueueTimeout } from '../store/queue-timeout.js';
import { Journal } from './journal.js';

const CACHED_JOURNAL_BYTES = 32 * 2 ** 20;
/** With this, no more than 1,000 are kept. */
const MIN_JOURNAL_BYTES = 32 * 2 ** 10;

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

  async journalOf({ data, log, hadEmptyLog }: JobRecord & Pick<ClaimedJob, 'hadEmptyLog'>): Promise<Journal> {
    // A ticket may be used again, and its idempotency key never is.
    const key = `${data?.ticket} ${data?.idempotencyKey}`;
    let journal = this.journals.get(key);
    await journal?.catchUp();
    if (!journal || journal.hasShrunk) journal = hadEmptyLog ? new Journal(log) : await Journal.read(log);
    // Taken out first, so that its size is counted anew.
    this.journals.delete(key);
    if (data?.kind === 'plan') this.journals.set(key, journal);
    return journal;
  }

  async close(): Promise<void> {
    await this.opened?.close();
  }
}
