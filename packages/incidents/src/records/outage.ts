import { randomUUID } from 'node:crypto';
import type { Leftover } from './incident.js';
import type { OutageRecord, Outcome, Source } from './outage-record.js';

const MAX_JOBS = 500;
const MAX_OTHER_LEFTOVERS = 50;

/** The record of one outage, while this process is writing it. */
export class Outage {
  lastAt = Date.now();
  failures = 0;
  private readonly id = randomUUID();
  private readonly requests = { failed: 0, retry: 0, hold: 0, fallback: 0 };
  private readonly jobs = new Map<string, Leftover>();
  private newestTicket = '';
  /** By kind, so that a flood of one hides no other. */
  private readonly others: Partial<Record<Leftover['kind'], Set<Leftover>>> = {};
  private readonly unlisted: Partial<Record<Leftover['kind'], number>> = {};

  constructor(
    readonly source: Source,
    private readonly cause: string,
    private firstAt: number,
    private readonly onChange: (outage: Outage) => void,
  ) {}

  /** The dependency has failed again, in a way that began at `since`. */
  extend(since = Date.now()): void {
    this.firstAt = Math.min(this.firstAt, since);
    this.lastAt = Date.now();
    this.onChange(this);
  }

  countRequest(outcome: Outcome, change: 1 | -1): void {
    this.requests[outcome] += change;
    this.onChange(this);
  }

  addLeftover(leftover: Leftover): void {
    const { kind, ticket } = leftover;
    if (ticket === undefined) {
      const listed = (this.others[kind] ??= new Set());
      if (listed.size < MAX_OTHER_LEFTOVERS) listed.add(leftover);
      else this.countUnlisted(kind, 1);
    } else if (!this.jobs.has(ticket)) this.addJob(ticket, leftover);
    else if (kind !== 'waitingJob') this.jobs.set(ticket, leftover);
    this.onChange(this);
  }

  /** Only for a leftover with no ticket. The queue knows when a job is done. */
  removeLeftover(leftover: Leftover): void {
    if (!this.others[leftover.kind]?.delete(leftover)) this.countUnlisted(leftover.kind, -1);
    this.onChange(this);
  }

  toRecord(): OutageRecord {
    const { id, source, cause, firstAt, lastAt, failures } = this;
    const leftovers = [this.jobs, ...Object.values(this.others)].flatMap((each) => [...each.values()]);
    const counts = { failures, requests: { ...this.requests }, unlisted: { ...this.unlisted } };
    return { id, name: source.name, address: source.address, cause, firstAt, lastAt, ...counts, leftovers };
  }

  /** A full list keeps the newest job in its last place, to tell when the unlisted ones before it are done. */
  private addJob(ticket: string, job: Leftover): void {
    if (this.jobs.size >= MAX_JOBS) {
      this.jobs.delete(this.newestTicket);
      this.countUnlisted('waitingJob', 1);
    }
    this.jobs.set(ticket, job);
    this.newestTicket = ticket;
  }

  private countUnlisted(kind: Leftover['kind'], change: 1 | -1): void {
    this.unlisted[kind] = (this.unlisted[kind] ?? 0) + change;
  }
}
