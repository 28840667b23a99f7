import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache/raw';

const MAX_WAIT_MS = 200;
const MAX_ENTRIES = 20;

interface Entry<Value> {
  value: Value | undefined;
  loadedAt: number;
}

/** Serves the last value while a slow source loads the next, so that the source holds up no other part of the page. */
export class RefreshingCache<Value> {
  /** One entry per query, so that operators do not replace each other's results. */
  private readonly entries = new LRUCache<string, Entry<Value>>({ max: MAX_ENTRIES });

  constructor(
    private readonly freshForMs: number,
    private readonly valueOnError: Value,
  ) {}

  /** Returns the latest value, or nothing while the first load is still running. */
  async read(query: unknown, load: () => Promise<Value>): Promise<Value | undefined> {
    const key = JSON.stringify(query);
    const entry = this.entries.get(key) ?? { value: undefined, loadedAt: -Infinity };
    this.entries.set(key, entry);
    if (performance.now() - entry.loadedAt > this.freshForMs)
      await Promise.race([this.refresh(entry, load), sleep(MAX_WAIT_MS, undefined, { ref: false })]);
    return entry.value;
  }

  private async refresh(entry: Entry<Value>, load: () => Promise<Value>): Promise<void> {
    entry.loadedAt = Infinity;
    entry.value = await load().catch(() => this.valueOnError);
    entry.loadedAt = performance.now();
  }
}
