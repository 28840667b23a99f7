import { now } from '../time/clock.js';

const MAX_TICK_MS = 500;
/** A lease is renewed once less than this share of its duration is left. */
const RENEW_BELOW = 0.8;

interface LeaseOptions {
  readonly durationMs: number;
  /** Resolves to false if the store says that the lease is no longer ours. After a rejection it is called again. */
  renew(): Promise<boolean>;
  /** Called when the store refuses a renewal, and at each check that finds the lease expired. */
  onLost?(): void;
  /** Called at least twice a second, except during a renewal. */
  onTick?(): void;
}

/**
 * Keeps a lock in a store alive, with one renewal at a time, until it is released or the store refuses.
 * An expired lease is still renewed, since nobody may have taken it. To stop instead, release it in `onLost`.
 */
export class RenewingLease {
  private readonly timer: NodeJS.Timeout;
  private expiresAt: number;
  private isRenewing = false;
  private isReleased = false;

  constructor(private readonly options: LeaseOptions) {
    this.expiresAt = now() + options.durationMs;
    this.timer = setInterval(() => this.tick(), Math.min(options.durationMs / 4, MAX_TICK_MS)).unref();
  }

  /** Reads the clock, since after a stall the holder's own code may run before any timer does. */
  checkExpiry(): void {
    if (!this.isReleased && now() > this.expiresAt) this.options.onLost?.();
  }

  /** Stops renewing. The lock in the store is left as it is. */
  release(): void {
    clearInterval(this.timer);
    this.isReleased = true;
  }

  private tick(): void {
    this.checkExpiry();
    if (this.isReleased || this.isRenewing) return;
    this.options.onTick?.();
    if (this.expiresAt - now() < this.options.durationMs * RENEW_BELOW) void this.renew();
  }

  private async renew(): Promise<void> {
    const sentAt = now();
    this.isRenewing = true;
    const isOurs = await this.options.renew().catch(() => undefined);
    this.isRenewing = false;
    if (this.isReleased || isOurs === undefined) return;
    if (isOurs) {
      this.expiresAt = sentAt + this.options.durationMs;
    } else {
      this.release();
      this.options.onLost?.();
    }
  }
}
