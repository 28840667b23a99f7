export const MIN_FAILURES = 10;
const TELLING_SPAN_MS = 1_000;
/** A streak that is rarer than this at the recent failure rate is no bad luck. */
const CHANCE = 1e-6;
/** The weight of one call in that rate. */
const WEIGHT = 0.05;

/** Counts consecutive failures, to tell an outage from a dependency that fails often but is still worth calling. */
export class Streak {
  /** The failures since the last success. */
  length = 0;
  private beganAt = 0;
  /** The failure rate before this streak. */
  private failureRate = 0;

  addFailure(at: number): void {
    if (this.length++ === 0) this.beganAt = at;
  }

  addAnswer(): void {
    if (this.length > 0) this.failureRate = 1 - (1 - this.failureRate) * (1 - WEIGHT) ** this.length;
    // Rounded to nothing, since ever smaller numbers are slow to multiply.
    this.failureRate = this.failureRate < CHANCE ? 0 : this.failureRate * (1 - WEIGHT);
    this.length = 0;
  }

  isOutage(at: number): boolean {
    if (this.length < MIN_FAILURES) return false;
    return at - this.beganAt >= TELLING_SPAN_MS || this.failureRate ** this.length < CHANCE;
  }
}
