import type { Round } from './round.js';

/** Under lasting overload, latency is held at this multiple of what it is with no queue. */
const QUEUE_FACTOR = 3;
/** With a long timeout or none, an answer later than this is still taken as late. */
const LATE_AFTER_MS = 5_000;
const MEMORY_MS = 3_000;

/** A dependency's latency with no queue, and the latencies that a limit may aim for. */
export class Baseline {
  private latencyMs = Infinity;
  private variance = 0;

  /** A little at a time, since a round may be quick by chance. A queue must not raise it. */
  learn(round: Round, mayRise: boolean): void {
    if (this.latencyMs === Infinity) this.adopt(round);
    if (round.latencyMs >= this.latencyMs * (mayRise ? QUEUE_FACTOR : 1)) return;
    this.latencyMs = round.blend(this.latencyMs, round.latencyMs, MEMORY_MS);
    this.variance = round.blend(this.variance, round.variance, MEMORY_MS);
  }

  /** The dependency has become this slow by itself. */
  adopt({ latencyMs }: Round): void {
    this.latencyMs = latencyMs;
  }

  /** How much work runs at this throughput if none of it waits. */
  concurrencyAt(throughput: number): number {
    return throughput * this.latencyMs;
  }

  /** The shortest queue that surely keeps the dependency busy. */
  lowestTarget(timeoutMs: number): number {
    return Math.min(this.latencyMs * QUEUE_FACTOR, (this.latencyMs + timeoutMs) / 2);
  }

  /** The longest queue through which slow work is still in time. */
  highestTarget(timeoutMs: number): number {
    const spreadMs = 2 * Math.sqrt(this.variance);
    return Math.max(this.lowestTarget(timeoutMs), 0.9 * Math.min(timeoutMs, LATE_AFTER_MS) - spreadMs);
  }

  /** Whether the latency is so near the baseline that no queue is left. */
  isMet(latencyMs: number, timeoutMs: number): boolean {
    return latencyMs <= (this.latencyMs + this.lowestTarget(timeoutMs)) / 2;
  }
}
