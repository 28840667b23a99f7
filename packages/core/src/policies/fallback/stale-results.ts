import { copyKeepingClasses, LRUCache, now } from '../../../../platform/src/internal.js';
import type { Call } from '../../call/call.js';
import { type KeyFunction, keyOf } from '../../call/key-of.js';
import { keyWithinTenant } from '../../runtime/current-tenant.js';

export interface StaleSettings {
  readonly key: KeyFunction;
  readonly maxAge: number;
  readonly freshFor: number;
  readonly maxEntries: number;
}

export interface FallbackResult {
  readonly value: unknown;
}

interface Entry {
  /** Undefined if the entry only records that a newer call failed with a business error. */
  readonly result: FallbackResult | undefined;
  readonly askedAt: number;
  readonly storedAt: number;
}

/** The last good result of one method, per key. */
export class StaleResults {
  private readonly entries: LRUCache<string, Entry>;

  constructor(private readonly settings: StaleSettings) {
    this.entries = new LRUCache({ maxSize: settings.maxEntries, sizeCalculation: () => 1 });
  }

  keyOf(call: Call): string | undefined {
    return keyWithinTenant(call.operation.runtime, keyOf(call, this.settings.key));
  }

  fresh(key: string): FallbackResult | undefined {
    return this.younger(key, this.settings.freshFor);
  }

  usable(key: string): FallbackResult | undefined {
    return this.younger(key, this.settings.maxAge);
  }

  remember(key: string, askedAt: number, { value }: FallbackResult): void {
    try {
      this.store(key, askedAt, { value: copyKeepingClasses(value) });
    } catch {
      // A result that cannot be copied is still the caller's result.
      this.forget(key, askedAt);
    }
  }

  forget(key: string, askedAt: number): void {
    // Adding a mark for every unknown key would let requests for missing things push out good results.
    if (this.entries.has(key)) this.store(key, askedAt, undefined);
  }

  private store(key: string, askedAt: number, result: FallbackResult | undefined): void {
    // A slow call must not undo what a later one learnt.
    if ((this.entries.peek(key)?.askedAt ?? -Infinity) <= askedAt)
      this.entries.set(key, { result, askedAt, storedAt: now() });
  }

  private younger(key: string, ageMs: number): FallbackResult | undefined {
    const entry = this.entries.get(key);
    return entry?.result && now() - entry.storedAt < ageMs
      ? { value: copyKeepingClasses(entry.result.value) }
      : undefined;
  }
}

/** A store per owner: two instances of a transient provider may give different results for one key. */
export class StaleStores {
  private stores = new WeakMap<object, StaleResults>();
  private resets = 0;

  constructor(private readonly settings: StaleSettings) {}

  of({ work: { owner }, operation: { runtime } }: Call): StaleResults {
    if (this.resets !== runtime.resets) [this.stores, this.resets] = [new WeakMap(), runtime.resets];
    const keeper = owner?.keeper ?? this;
    if (!this.stores.has(keeper)) this.stores.set(keeper, new StaleResults(this.settings));
    return this.stores.get(keeper)!;
  }
}
