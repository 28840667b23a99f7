import type { PriorityLevel } from './shedding.options.js';

/** The share of the cap that a priority may fill. What the lower ones leave is kept for the higher. */
const SHARES: Readonly<Record<PriorityLevel, number>> = { background: 0.25, normal: 0.5, critical: 1 };
const LOWEST_CAP = 4;
/** One late reading may be a garbage collection. */
const LATE_READINGS_TO_ACT = 2;

/** A cap on requests in flight that follows the event loop's delay. An on/off threshold would swing, and lose most answers. */
export class AdaptiveCap {
  private readonly inFlight: Record<PriorityLevel, number> = { background: 0, normal: 0, critical: 0 };
  private cap: number;
  private peak = 0;
  private lateReadings = 0;

  constructor(
    private readonly maxDelayMs: number,
    private readonly maxInFlight: number,
  ) {
    this.cap = maxInFlight / SHARES.normal;
  }

  tryEnter(priority: PriorityLevel): boolean {
    if (this.total >= this.ceilingFor(priority) || this.loadFor(priority) >= this.shareOf(priority))
      return false;
    this.inFlight[priority] += 1;
    this.peak = Math.max(this.peak, this.total);
    return true;
  }

  leave(priority: PriorityLevel): void {
    this.inFlight[priority] -= 1;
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
    this.peak = this.total;
  }

  private get total(): number {
    const { background, normal, critical } = this.inFlight;
    return background + normal + critical;
  }

  /** Lower priorities count only up to their share. They hold more than that when the cap has just fallen. */
  private loadFor(priority: PriorityLevel): number {
    if (priority === 'background') return this.total;
    const { background, normal, critical } = this.inFlight;
    const upToNormal = normal + Math.min(background, this.shareOf('background'));
    return critical + (priority === 'normal' ? upToNormal : Math.min(upToNormal, this.shareOf('normal')));
  }

  private shareOf(priority: PriorityLevel): number {
    return this.cap * SHARES[priority];
  }

  private ceilingFor(priority: PriorityLevel): number {
    return this.maxInFlight * (priority === 'critical' ? 1 : priority === 'normal' ? 0.9 : 0.5);
  }
}
