import { now } from '../../../../platform/src/internal.js';
import type { LimitDecision, Rate } from '../../fleet/store.js';
import type { Allowance, Demand } from './allowance.js';
import { SlidingWindow } from './sliding-window.js';
import { TokenBucket } from './token-bucket.js';

const MAX_KEYS = 100_000;
const KEYS_AFTER_EVICTION = 75_000;
const SHORTEST_SWEEP_MS = 1_000;

/** Keys are forgotten in this order, so that a flood of new ones frees nobody who is being refused. */
const STANDINGS = ['has-room', 'spent', 'refused'] as const;

interface Entry {
  readonly allowance: Allowance;
  standing: (typeof STANDINGS)[number];
}

/** One limit's allowances in this process. It has no timer: idle keys are swept as calls come. */
export class LocalLimit {
  private readonly entries = new Map<string, Entry>();
  private sweepAt = 0;

  get keys(): number {
    return this.entries.size;
  }

  take(key: string, demand: Demand, ahead: number): LimitDecision {
    const at = now();
    if (at >= this.sweepAt) {
      this.sweepAt = at + Math.max(demand.rate.per, SHORTEST_SWEEP_MS);
      this.sweep(at);
    }
    const entry = this.entries.get(key) ?? this.add(key, demand.rate, at);
    const decision = entry.allowance.take(at, demand, ahead);
    entry.standing = !decision.granted ? 'refused' : decision.remaining === 0 ? 'spent' : 'has-room';
    return decision;
  }

  private add(key: string, { algorithm }: Rate, at: number): Entry {
    if (this.entries.size >= MAX_KEYS) this.evict(at);
    const allowance = algorithm === 'token-bucket' ? new TokenBucket() : new SlidingWindow();
    const entry: Entry = { allowance, standing: 'has-room' };
    this.entries.set(key, entry);
    return entry;
  }

  private sweep(at: number): void {
    this.entries.forEach(({ allowance }, key) => allowance.idleAt <= at && this.entries.delete(key));
  }

  private evict(at: number): void {
    this.sweep(at);
    for (const standing of STANDINGS) {
      for (const [key, entry] of this.entries) {
        if (this.entries.size <= KEYS_AFTER_EVICTION) return;
        if (entry.standing === standing) this.entries.delete(key);
      }
    }
  }
}
