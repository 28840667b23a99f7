import {
  type Group,
  type Placement,
  placementOf,
  type StoredJob,
  type StoreState,
} from '../../../durable/src/internal.js';
import { MAX_TIMEOUT_MS } from '../../../platform/src/internal.js';
import { JobGroups } from './job-groups.js';
import { RankedLine } from './ranked-line.js';

/** One job. Its values are kept as JSON, so that no reader can change them. */
export interface JobRow extends Placement {
  readonly ticket: string;
  readonly data: string;
  readonly lines: string[];
  state: StoreState;
  changedAt: number;
  progress?: string;
  outcome?: string;
  /** Identifies the run that holds a `claimed` job. */
  claim?: symbol | undefined;
  /** Ends a delay, or a claim that was not renewed. */
  timer?: NodeJS.Timeout | undefined;
}

/** The jobs of a queue in memory, by ticket and by state. It runs a timer only for a job that waits for a time. */
export class JobTable {
  isClosed = false;
  readonly groups = new JobGroups<JobRow>();
  readonly ready = new RankedLine<JobRow>();
  private readonly byTicket = new Map<string, JobRow>();
  private readonly byState: Readonly<Record<StoreState, Set<JobRow>>> = {
    ready: new Set(),
    parked: new Set(),
    delayed: new Set(),
    claimed: new Set(),
    finished: new Set(),
    dead: new Set(),
  };

  constructor(
    private readonly keepFinishedFor: number,
    private readonly onReady: () => void,
  ) {}

  get size(): number {
    this.removeExpired();
    return this.byTicket.size;
  }

  find(ticket: string): JobRow | undefined {
    this.removeExpired();
    return this.byTicket.get(ticket);
  }

  /** The jobs in a state, in the order in which they entered it. */
  inState(state: StoreState): ReadonlySet<JobRow> {
    this.removeExpired();
    return this.byState[state];
  }

  /** False for a removed job, even if a newer one has its ticket. */
  has(row: JobRow, state = row.state): boolean {
    return this.inState(state).has(row);
  }

  insert(job: StoredJob, delayMs: number): void {
    const [{ ticket }, data] = [job, JSON.stringify(job)];
    const row: JobRow = {
      ...placementOf(job),
      ticket,
      data,
      lines: [],
      state: 'ready',
      changedAt: Date.now(),
    };
    this.byTicket.set(ticket, row);
    if (delayMs > 0) this.move(row, 'delayed', Date.now() + delayMs);
    else this.move(row, 'ready');
  }

  /** Changes a job's state, and ends its claim. At the time `readyAt`, the job becomes ready by itself. */
  move(row: JobRow, state: StoreState, readyAt = Infinity): void {
    if (state === 'ready' && !this.groups.mayRun(row)) return this.park(row, row.group!);
    this.leaveState(row);
    row.state = state;
    this.byState[state].add(row);
    if (state === 'finished' || state === 'dead') row.changedAt = Date.now();
    if (state === 'ready') {
      this.ready.add(row, row.priority);
      this.onReady();
    } else this.makeReadyAt(row, readyAt);
    const isAway = state === 'delayed' || state === 'dead';
    if (state === 'finished' || (isAway && !row.group?.isOrdered)) this.freeSlot(row);
  }

  makeReadyAt(row: JobRow, at: number): void {
    this.stopTimer(row);
    if (at === Infinity || this.isClosed) return;
    // Not `startTimer`: a rehearsal would take this wait for a timeout, and fire it early again and again.
    row.timer = setTimeout(
      () => (Date.now() < at ? this.makeReadyAt(row, at) : this.move(row, 'ready')),
      Math.min(Math.max(at - Date.now(), 0), MAX_TIMEOUT_MS),
    );
  }

  remove(row: JobRow): void {
    this.leaveState(row);
    this.byTicket.delete(row.ticket);
    row.lines.length = 0;
    this.freeSlot(row);
  }

  close(): void {
    this.isClosed = true;
    for (const row of this.byTicket.values()) this.stopTimer(row);
  }

  private park(row: JobRow, group: Group): void {
    this.move(row, 'parked');
    this.groups.joinLine(row, group);
    this.admit(group);
    if (row.state !== 'parked' || group.isOrdered) return;
    for (const holder of this.groups.holdersOf(group))
      if (holder.state === 'ready') this.ready.raise(holder, row.priority);
  }

  private freeSlot(row: JobRow): void {
    if (!row.group) return;
    this.groups.leave(row, row.group);
    this.admit(row.group);
  }

  private admit(group: Group): void {
    for (const row of this.groups.admit(group)) this.move(row, 'ready');
  }

  private leaveState(row: JobRow): void {
    this.ready.delete(row);
    this.byState[row.state].delete(row);
    row.claim = undefined;
    this.stopTimer(row);
  }

  private stopTimer(row: JobRow): void {
    clearTimeout(row.timer);
    row.timer = undefined;
  }

  /** Done on each read. With a timer, a test that runs all its timers would lose the results that it came for. */
  private removeExpired(): void {
    for (const row of this.byState.finished) {
      if (Date.now() - row.changedAt < this.keepFinishedFor) return;
      this.remove(row);
    }
  }
}
