import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache/raw';

const PATIENCE_MS = 200;
const MAX_ENTRIES = 20;

interface Entry<Value> {
  value: Value | undefined;
  askedAt: number;
}

/** Keeps the answers of a slow source, which then holds up no other part of the page. */
export class PatientCache<Value> {
  /** By question, so that several operators do not undo each other's. */
  private readonly entries = new LRUCache<string, Entry<Value>>({ max: MAX_ENTRIES });

  constructor(
    private readonly freshForMs: number,
    private readonly whenFailed: Value,
  ) {}

  /** The latest answer, if there has been one. */
  async read(question: unknown, ask: () => Promise<Value>): Promise<Value | undefined> {
    const key = JSON.stringify(question);
    const entry = this.entries.get(key) ?? { value: undefined, askedAt: -Infinity };
    this.entries.set(key, entry);
    if (performance.now() - entry.askedAt > this.freshForMs)
      await Promise.race([this.refresh(entry, ask), sleep(PATIENCE_MS, undefined, { ref: false })]);
    return entry.value;
  }

  private async refresh(entry: Entry<Value>, ask: () => Promise<Value>): Promise<void> {
    entry.askedAt = Infinity;
    entry.value = await ask().catch(() => this.whenFailed);
    entry.askedAt = performance.now();
  }
}
