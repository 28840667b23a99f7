import type { IncidentStore } from '../../../core/src/index.js';
import { outsideCall, runInScope } from '../../../core/src/internal.js';
import { now, startTimer, waitAtMost } from '../../../platform/src/internal.js';
import { byWorth, decode, encode, isMinor, LISTED_FOR_MS, type OutageRecord } from './outage-record.js';
import type { Outage } from './outage.js';

const SAVE_EVERY_MS = 1_000;
const STORE_TIMEOUT_MS = 1_000;
const MAX_UNSAVED = 200;
const MAX_KNOWN = 1_000;
/** Reads overlap, since a save may commit some time after it was stamped. */
const READ_OVERLAP_MS = 5_000;

/** Keeps this process's records in the store, and fetches the fleet's. Nothing is sent while nothing changes. */
export class Archive {
  private readonly unsaved = new Set<Outage>();
  private readonly known = new Map<string, OutageRecord>();
  private readAt = -Infinity;
  private cancelTimer: (() => void) | undefined;
  /** One of each at a time, so that nothing piles up in a client whose server is away. */
  private saving: Promise<void> | undefined;
  private reading: Promise<void> | undefined;
  private isClosed = false;

  constructor(private readonly store: IncidentStore) {}

  saveSoon(outage: Outage): void {
    if (this.isClosed) return;
    this.unsaved.add(outage);
    if (this.unsaved.size > MAX_UNSAVED) this.unsaved.delete([...this.unsaved].toSorted(byWorth)[0]!);
    this.cancelTimer ??= runInScope(undefined, () =>
      startTimer(SAVE_EVERY_MS, () => void this.save(), false),
    );
  }

  async flush(): Promise<void> {
    if (this.unsaved.size > 0 || this.saving) await waitAtMost(STORE_TIMEOUT_MS, this.save());
  }

  async close(): Promise<void> {
    await this.flush();
    this.isClosed = true;
    this.cancelTimer?.();
  }

  /** While the store is away, it gives what was last read. */
  async read(): Promise<OutageRecord[]> {
    this.reading ??= outsideCall(() => this.fetchChanges())
      .catch(() => undefined)
      .finally(() => (this.reading = undefined));
    await waitAtMost(STORE_TIMEOUT_MS, this.reading);
    return [...this.known.values()];
  }

  private async save(): Promise<void> {
    while (this.saving) await this.saving;
    this.cancelTimer?.();
    this.cancelTimer = undefined;
    if (this.isClosed) return;
    this.saving = outsideCall(() => this.saveChanges()).finally(() => (this.saving = undefined));
    await this.saving;
  }

  private async saveChanges(): Promise<void> {
    const changed = [...this.unsaved];
    try {
      for (const outage of changed) {
        this.unsaved.delete(outage);
        const record = outage.toRecord();
        await this.store.save(record.id, encode(record), isMinor(record));
      }
    } catch {
      // The store may be what is down.
      for (const outage of changed) this.saveSoon(outage);
    }
  }

  private async fetchChanges(): Promise<void> {
    const startedAt = now();
    const texts = await this.store.read(
      Math.min(LISTED_FOR_MS, Math.ceil(startedAt - this.readAt) + READ_OVERLAP_MS),
    );
    for (const record of texts.map(decode)) if (record) this.known.set(record.id, record);
    this.readAt = startedAt;
    for (const { id } of [...this.known.values()].toSorted(byWorth).slice(0, -MAX_KNOWN))
      this.known.delete(id);
  }
}
