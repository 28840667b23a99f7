import type { Round } from './round.js';

/** Two latencies within this ratio count as the same. */
const SAME_LATENCY = 1.25;

/** A cut should shorten a queue. If cuts lower the throughput and not the latency, that is the dependency's own. */
export class Cuts {
  private before: { readonly limit: number; readonly round: Round } | undefined;
  private rounds = 0;

  /** Is told of each round in turn, and the limit that it ran under. */
  haveFailed(round: Round, limit: number, min: number): boolean {
    const { before } = this;
    const ratio = round.latencyMs / (before?.round.latencyMs ?? 0);
    if (
      !before ||
      limit > before.limit ||
      round.hasLateTimeouts ||
      Math.max(ratio, 1 / ratio) > SAME_LATENCY
    ) {
      this.before = { limit, round };
      this.rounds = 0;
      return false;
    }
    const hasHalved = limit <= before.limit * 0.55 && round.throughput <= before.round.throughput * 0.55;
    // One round may be slow by chance.
    return ++this.rounds >= 2 && (hasHalved || limit === min);
  }
}
