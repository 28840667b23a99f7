import type { FleetLink } from '../../fleet/fleet-link.js';
import type { LimitDecision, Rate } from '../../fleet/store.js';
import { NOTHING_TO_GIVE_BACK } from './allowance.js';
import { LocalLimit } from './local-limit.js';

/** One rate limit at one moment. */
export interface LimitSnapshot extends Rate {
  readonly name: string;
  /** The keys that this process remembers. */
  readonly keys: number;
}

/** One rate limit: the fleet's while the store answers, and this process's own when it does not. */
export class Limit {
  private readonly local: LocalLimit;

  constructor(
    readonly name: string,
    /** The same in every process of the app, and unique within it. */
    private readonly id: string,
    readonly rate: Rate,
    private readonly fleet: FleetLink | undefined,
  ) {
    this.local = new LocalLimit(rate);
  }

  take(key: string, maxWaitMs: number): LimitDecision | Promise<LimitDecision> {
    return this.fleet?.isUp ? this.takeShared(this.fleet, key, maxWaitMs) : this.local.take(key, maxWaitMs);
  }

  snapshot(): LimitSnapshot {
    return { name: this.name, ...this.rate, keys: this.local.keys };
  }

  private async takeShared(fleet: FleetLink, key: string, maxWaitMs: number): Promise<LimitDecision> {
    const shared = await fleet.ask((store) => store.take({ id: this.id, rate: this.rate, key, maxWaitMs }));
    if (!shared) return this.local.take(key, maxWaitMs);
    if (!shared.granted) return { ...shared, giveBack: NOTHING_TO_GIVE_BACK };

    // Counted here too, so that losing the store does not hand out a fresh allowance.
    const local = this.local.take(key, maxWaitMs);
    const giveBack = (): void => {
      local.giveBack();
      void fleet.ask(() => shared.giveBack());
    };
    return { ...shared, giveBack };
  }
}
