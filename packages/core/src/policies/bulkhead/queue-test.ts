import type { Round } from './round.js';

/** Two latencies within this ratio count as the same. */
const SAME_LATENCY = 1.25;
/** About half or double, with room for rounding. */
const CLEAR_CHANGE = 1.8;

/** A queue's latency follows the limit. If only the throughput does, the latency is the dependency's own. */
export class QueueDetector {
  private before: { readonly limit: number; readonly round: Round } | undefined;
  private rounds = 0;

  /** Takes each round in turn, with the limit that it ran under. */
  findsNoQueue(round: Round, limit: number, min: number): boolean {
    const { before } = this;
    const ratio = round.latencyMs / (before?.round.latencyMs ?? 0);
    if (!before || round.hasLateTimeouts || Math.max(ratio, 1 / ratio) > SAME_LATENCY) {
      this.before = { limit, round };
      this.rounds = 0;
      return false;
    }
    const changes = [limit / before.limit, round.throughput / before.round.throughput];
    if (changes.every((change) => change >= CLEAR_CHANGE)) return true;
    // After a cut, one round may be slow by chance.
    return ++this.rounds >= 2 && (limit === min || changes.every((change) => change <= 1 / CLEAR_CHANGE));
  }
}
