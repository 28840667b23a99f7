import type { FleetLink } from '../../fleet/fleet-link.js';
import type { LimitDecision } from '../../fleet/store.js';
import { type Demand, NOTHING_TO_GIVE_BACK } from './allowance.js';
import { LocalLimit } from './local-limit.js';
import type { RateSettings } from './rate-limit.options.js';
import { WaitQueue } from './wait-queue.js';

/** One rate limit at one moment. */
export interface LimitSnapshot extends RateSettings {
  readonly name: string;
  /** The keys that this process remembers. */
  readonly keys: number;
}

/** One rate limit: the fleet's while the store answers, and this process's own when it does not. */
export class Limit {
  private local = new LocalLimit();
  private readonly queues = new Map<string, WaitQueue>();

  constructor(
    readonly name: string,
    /** The same in every process of the app, and unique within it. */
    readonly id: string,
    public settings: RateSettings,
    private readonly fleet: FleetLink | undefined,
  ) {}

  take(key: string, demand: Demand, ahead: number): LimitDecision | Promise<LimitDecision> {
    return this.fleet?.isUp ? this.takeShared(key, demand, ahead) : this.local.take(key, demand, ahead);
  }

  costWaitingFor(key: string): number {
    return this.queues.get(key)?.cost ?? 0;
  }

  /** Add to the queue at once, since it is forgotten when its last call leaves. */
  queueFor(key: string): WaitQueue {
    if (!this.queues.has(key)) this.queues.set(key, new WaitQueue(() => this.queues.delete(key)));
    return this.queues.get(key)!;
  }

  configure(settings: RateSettings): void {
    this.settings = settings;
  }

  reset(): void {
    this.local = new LocalLimit();
  }

  snapshot(): LimitSnapshot {
    return { name: this.name, ...this.settings, keys: this.local.keys };
  }

  private async takeShared(key: string, demand: Demand, ahead: number): Promise<LimitDecision> {
    const fleet = this.fleet!;
    const shared = await fleet.run((store) => store.take({ id: this.id, key, ...demand, ahead }));
    if (!shared) return this.local.take(key, demand, ahead);
    if (!shared.granted) return { ...shared, giveBack: NOTHING_TO_GIVE_BACK };

    // Counted here too, so that losing the store does not hand out a fresh allowance.
    const local = this.local.take(key, demand, 0);
    const giveBack = (): void => {
      local.giveBack();
      void fleet.run(() => shared.giveBack());
    };
    return { ...shared, giveBack };
  }
}
