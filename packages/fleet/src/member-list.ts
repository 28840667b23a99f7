import type { MemberStore } from '../../core/src/index.js';
import { outsideCall } from '../../core/src/internal.js';
import { now, waitAtMost } from '../../platform/src/internal.js';
import type { FleetMember } from './fleet-channel.js';
import { decode, type Report } from './report.js';

const FRESH_FOR_MS = 900;
const READ_TIMEOUT_MS = 500;

/** The processes that the store knows. The store is read once a second at most, and only for new reports. */
export class MemberList {
  private reports = new Map<string, Report | undefined>();
  private members: FleetMember[] | undefined;
  private since = 0;
  private askedAt = -Infinity;
  /** One at a time, so that nothing piles up in a client whose server is away. */
  private reading: Promise<void> | undefined;
  private isAnswered = false;

  constructor(private readonly store: MemberStore) {}

  /** Returns `undefined` if the store does not respond in time. */
  async read(): Promise<readonly FleetMember[] | undefined> {
    if (!this.reading && now() - this.askedAt > FRESH_FOR_MS) {
      this.askedAt = now();
      this.isAnswered = false;
      this.reading = outsideCall(() => this.refresh()).finally(() => (this.reading = undefined));
    }
    if (this.reading) await waitAtMost(Math.max(0, this.askedAt + READ_TIMEOUT_MS - now()), this.reading);
    // The time that it takes to unpack is not the store's.
    if (this.isAnswered) await this.reading;
    return this.isAnswered ? this.members : undefined;
  }

  private async refresh(): Promise<void> {
    const stored = await this.store.read(this.since).catch(() => undefined);
    if (!stored) return;
    this.isAnswered = true;
    const reports = new Map<string, Report | undefined>();
    // In turn, so that requests are served in between.
    for (const { id, report } of stored)
      reports.set(id, report === undefined ? this.reports.get(id) : await decode(report));
    this.reports = reports;
    this.since = Math.max(0, ...stored.map(({ reportedAt }) => reportedAt));
    this.members = stored.flatMap(({ id, ageMs }) => {
      const report = reports.get(id);
      return report ? [{ ...report, id, ageMs, isSelf: false }] : [];
    });
  }
}
