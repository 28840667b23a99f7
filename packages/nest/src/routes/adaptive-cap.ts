import type { PriorityLevel } from './shedding.options.js';

/** The share of the cap that a priority may fill. What the lower ones leave is kept for the higher. */
const SHARES: Readonly<Record<PriorityLevel, number>> = { background: 0.25, normal: 0.5, critical: 1 };
const LOWEST_CAP = 4;
/** One late reading may be a garbage collection. */
const LATE_READINGS_TO_ACT = 2;

/** A cap on requests in flight that follows the event loop's delay. An on/off threshold would swing, and lose most answers. */
export class AdaptiveCap {
  inFlight = 0;
  cap: number;
  private peak = 0;
  private lateReadings = 0;

  constructor(
    private readonly maxDelayMs: number,
    private readonly maxInFlight: number,
  ) {
    this.cap = maxInFlight / SHARES.normal;
  }

  tryEnter(priority: PriorityLevel): boolean {
    if (this.inFlight >= Math.min(this.cap * SHARES[priority], this.ceilingFor(priority))) return false;
    this.peak = Math.max(this.peak, ++this.inFlight);
    return true;
  }

  leave(count: number): void {
    this.inFlight -= count;
  }

  adjust(delayMs: number): void {
    const isLate = delayMs > this.maxDelayMs;
    this.lateReadings = isLate ? this.lateReadings + 1 : 0;
    const ceiling = this.maxInFlight / SHARES.normal;
    if (this.lateReadings >= LATE_READINGS_TO_ACT) {
      const inUse = Math.min(this.cap, this.peak / SHARES.normal);
      this.cap = Math.max(LOWEST_CAP, inUse * Math.max(0.25, Math.min(0.9, this.maxDelayMs / delayMs)));
    } else if (!isLate) {
      // Far from the limit, the cap can come back quickly.
      this.cap = Math.min(ceiling, this.cap * (delayMs < this.maxDelayMs / 4 ? 1.5 : 1.05) + 1);
    }
    this.peak = this.inFlight;
  }

  private ceilingFor(priority: PriorityLevel): number {
    return this.maxInFlight * (priority === 'critical' ? 1 : priority === 'normal' ? 0.9 : 0.5);
  }
}
