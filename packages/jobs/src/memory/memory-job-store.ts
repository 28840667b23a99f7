import { QueueUnavailableException } from '../../../durable/src/index.js';
import {
  type ClaimedJob,
  type Group,
  type JobConsumer,
  type JobRecord,
  type JobsSettings,
  type JobStore,
  type ParkedCounts,
  type RunResult,
  type StoredJob,
  type StoreState,
  TOOL_GROUP_PREFIX,
} from '../../../durable/src/internal.js';
import { LRUCache } from '../../../platform/src/internal.js';
import { JobTable } from './job-table.js';
import { MemoryConsumer } from './memory-consumer.js';
import { MemoryClaimedJob, MemoryJobRecord } from './memory-job.js';

const MAX_OUTBOX_ROWS = 10_000;

interface MemoryStoreSettings extends Pick<JobsSettings, 'concurrency' | 'lockDuration' | 'keepFinishedFor'> {
  readonly maxJobs: number;
}

/** Keeps one app's jobs in memory. It goes by `Date.now()` and the global timers, so it follows a fake clock. */
export class MemoryJobStore implements JobStore {
  private readonly table: JobTable;
  private readonly consumers: MemoryConsumer[] = [];
  private readonly firstCopies = new LRUCache<string, { copy: string; expiresAt: number }>({
    max: MAX_OUTBOX_ROWS,
  });

  constructor(private readonly settings: MemoryStoreSettings) {
    this.table = new JobTable(settings.keepFinishedFor, () => {
      for (const consumer of this.consumers) consumer.schedule();
    });
  }

  async check(): Promise<void> {
    if (process.env.NODE_ENV !== 'production') return;
    throw new Error('its jobs are lost when the app closes; use bullJobs or postgresJobs in production');
  }

  async add(job: StoredJob, delayMs: number): Promise<void> {
    const { ticket } = job;
    const { maxJobs } = this.settings;
    if (this.table.isClosed) throw new QueueUnavailableException('The job queue is closed', ticket);
    if (this.table.find(ticket)) return;
    // No finished job is dropped to make room, since its ticket could then run a second time.
    if (this.table.size >= maxJobs) {
      throw new QueueUnavailableException(
        `The job queue is full, with ${maxJobs} jobs; give memoryJobs a higher maxJobs or a shorter keepFinishedFor`,
        ticket,
      );
    }
    this.table.insert(job, delayMs);
  }

  async get(ticket: string): Promise<JobRecord | undefined> {
    const row = this.table.find(ticket);
    return row && new MemoryJobRecord(this.table, row);
  }

  async readMany(tickets: readonly string[]): Promise<StoredJob[]> {
    const jobs = await Promise.all(tickets.map((ticket) => this.get(ticket)));
    return jobs.flatMap((job) => job?.data ?? []);
  }

  async stateOf(ticket: string): Promise<StoreState | undefined> {
    return this.table.find(ticket)?.state;
  }

  async count(states: readonly StoreState[]): Promise<number> {
    return states.reduce((sum, state) => sum + this.table.inState(state).size, 0);
  }

  async countParked(): Promise<ParkedCounts> {
    const counts = { worker: 0, key: 0, limit: 0, 'dead-letter': 0 };
    for (const { group } of this.table.inState('parked')) {
      if (group!.name.startsWith(TOOL_GROUP_PREFIX)) counts.limit += 1;
      else counts[this.isHeldByDeadJob(group!) ? 'dead-letter' : 'key'] += 1;
    }
    return counts;
  }

  async hasDeadHolder(group: Group): Promise<boolean> {
    return this.isHeldByDeadJob(group);
  }

  async listTickets(state: StoreState, limit: number): Promise<string[]> {
    return [...this.table.inState(state)].slice(0, limit).map(({ ticket }) => ticket);
  }

  async listDead(offset: number, limit: number): Promise<JobRecord[]> {
    return [...this.table.inState('dead')]
      .toReversed()
      .slice(offset, offset + limit)
      .map((row) => new MemoryJobRecord(this.table, row));
  }

  async firstCopyOf(row: string, copy: string, keepMs: number): Promise<string> {
    const known = this.firstCopies.get(row);
    const first = known && Date.now() < known.expiresAt ? known.copy : copy;
    this.firstCopies.set(row, { copy: first, expiresAt: Date.now() + keepMs });
    return first;
  }

  consume(run: (job: ClaimedJob) => Promise<RunResult>): JobConsumer {
    const consumer = new MemoryConsumer(this.settings.concurrency, () => this.claimNext(), run);
    this.consumers.push(consumer);
    consumer.schedule();
    return consumer;
  }

  async close(): Promise<void> {
    this.table.close();
  }

  private isHeldByDeadJob(group: Group): boolean {
    return this.table.groups.holdersOf(group).some(({ state }) => state === 'dead');
  }

  private claimNext(): MemoryClaimedJob | undefined {
    const next = this.table.ready.first;
    if (!next || this.table.isClosed) return undefined;
    return new MemoryClaimedJob(this.table, next, this.settings.lockDuration);
  }
}
