export const FEWEST_FAILURES = 10;
const TELLING_SPAN_MS = 1_000;
/** A streak that is rarer than this at the recent failure rate is no bad luck. */
const CHANCE = 1e-6;
/** The weight of one call in that rate. */
const WEIGHT = 0.05;

/** Tells an outage from a dependency that fails often, and still gives more answers than an open circuit would. */
export class Streak {
  /** The failures since the last answer. */
  length = 0;
  private beganAt = 0;
  /** As it was before this streak. */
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
    if (this.length < FEWEST_FAILURES) return false;
    return at - this.beganAt >= TELLING_SPAN_MS || this.failureRate ** this.length < CHANCE;
  }
}
