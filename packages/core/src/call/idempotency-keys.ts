import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';

interface Entry {
  readonly target: string;
  readonly payload: unknown;
  readonly key: string;
  /** An attempt that timed out may still be asking while the next one runs. */
  readonly usedBy: Set<number>;
}

const MAX_REMEMBERED = 1_000;

/** Gives each request or nested call of one call its own key, and the same one again on the next attempt. */
export class IdempotencyKeys {
  private readonly entries: Entry[] = [];
  /** By attempt, how many keys it took once the list was full. */
  private readonly overflow: number[] = [];

  constructor(private readonly callKey: string) {}

  keyFor(attempt: number, target: string, payload: unknown): string {
    const unused = this.entries.filter((entry) => entry.target === target && !entry.usedBy.has(attempt));
    // By payload, since concurrent requests may start in another order; else by order, since a payload may hold the time.
    const known = unused.find((entry) => isDeepStrictEqual(entry.payload, payload)) ?? unused[0];
    if (known) {
      known.usedBy.add(attempt);
      return known.key;
    }

    if (this.entries.length >= MAX_REMEMBERED) {
      this.overflow[attempt] = (this.overflow[attempt] ?? 0) + 1;
      return deriveKey(this.callKey, target, `overflow ${this.overflow[attempt]}`);
    }
    const key = deriveKey(
      this.callKey,
      target,
      this.entries.filter((entry) => entry.target === target).length,
    );
    this.entries.push({ target, payload, key, usedBy: new Set([attempt]) });
    return key;
  }
}

/** A key that follows from another, in the form of a UUID, which some APIs insist on. */
export function deriveKey(...parts: readonly (string | number)[]): string {
  const hex = createHash('sha256').update(JSON.stringify(parts)).digest('hex');
  return hex.replace(/^(.{8})(.{4})(.{3})(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5');
}
