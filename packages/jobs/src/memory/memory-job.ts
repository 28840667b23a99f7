import type {
  ClaimedJob,
  JobLog,
  JobOutcome,
  JobRecord,
  RunResult,
  StoredJob,
} from '../../../durable/src/internal.js';
import type { JobRow, JobTable } from './job-table.js';

const fromJson = (json: string | undefined): unknown => (json === undefined ? undefined : JSON.parse(json));

/** A job in memory, as one reader sees it. */
export class MemoryJobRecord implements JobRecord {
  readonly data: StoredJob;
  readonly progress: unknown;
  readonly outcome: JobOutcome | undefined;
  readonly changedAt: number;
  readonly log: JobLog;

  constructor(
    protected readonly table: JobTable,
    protected readonly row: JobRow,
  ) {
    this.data = fromJson(row.data) as StoredJob;
    this.progress = fromJson(row.progress);
    this.outcome = fromJson(row.outcome) as JobOutcome | undefined;
    this.changedAt = row.changedAt;
    this.log = {
      append: async (line) => {
        if (!table.has(row)) throw new Error('The job has been removed');
        return row.lines.push(line);
      },
      readFrom: async (index) => ({ lines: row.lines.slice(index), length: row.lines.length }),
    };
  }

  async wake(): Promise<void> {
    if (this.table.has(this.row, 'delayed')) this.table.move(this.row, 'ready');
  }

  async requeue(): Promise<boolean> {
    const isDead = this.table.has(this.row, 'dead');
    if (isDead) this.table.move(this.row, 'ready');
    return isDead;
  }

  async finishParked(outcome: JobOutcome): Promise<void> {
    if (!this.table.has(this.row, 'parked')) return;
    this.row.outcome = JSON.stringify(outcome);
    this.table.move(this.row, 'finished');
  }

  async remove(): Promise<void> {
    if (this.table.has(this.row, 'dead')) this.table.remove(this.row);
  }
}

/** Claims a job in memory for one run. */
export class MemoryClaimedJob extends MemoryJobRecord implements ClaimedJob {
  private readonly claim = Symbol('claim');

  constructor(
    table: JobTable,
    row: JobRow,
    private readonly lockDuration: number,
  ) {
    super(table, row);
    table.move(row, 'claimed', Date.now() + lockDuration);
    row.claim = this.claim;
  }

  private get isHeld(): boolean {
    return this.row.claim === this.claim;
  }

  async renew(): Promise<boolean> {
    if (this.isHeld) this.table.makeReadyAt(this.row, Date.now() + this.lockDuration);
    return this.isHeld;
  }

  async appendIfHeld(lines: readonly string[]): Promise<number | undefined> {
    return this.isHeld ? this.row.lines.push(...lines) : undefined;
  }

  async saveProgress(value: unknown): Promise<void> {
    this.row.progress = JSON.stringify(value);
  }

  async delayUntil(at: number): Promise<void> {
    if (!this.isHeld) throw new Error('The claim on the job has been lost');
    this.table.move(this.row, 'delayed', at);
  }

  storeResult(result: RunResult): void {
    if (!this.isHeld || result.state === 'delayed') return;
    if (result.state === 'finished') this.row.outcome = JSON.stringify(result.outcome);
    this.table.move(this.row, result.state);
  }
}
