import type { LimitRefusal } from '../../../errors/src/internal.js';
import { LRUCache } from '../../../platform/src/internal.js';

const MAX_LINES = 10_000;
/** A line with no refusal for this long is begun anew, since its jobs may have been cancelled. */
const QUIET_MS = 1_000;

/** The turns that were given out for one allowance. Times are milliseconds since 1970. */
interface Line {
  /** The next turn behind all others. */
  back: number;
  /** The next turn for a job that came a little too early for its last. */
  front: number;
  expiresAt: number;
}

/**
 * Gives each job that a rate limit refused a time to come back, at the limit's rate. A turn books nothing in the
 * limit, so processes need not agree: together they send too many, and those that are refused get another turn.
 */
export class Pacer {
  private readonly lines = new LRUCache<string, Line>({ maxSize: MAX_LINES, sizeCalculation: () => 1 });

  nextTurn({ allowance, waitMs, intervalMs }: LimitRefusal, hadTurn: boolean): number {
    const freeAt = Date.now() + waitMs;
    const line = this.lineOf(allowance);
    line.expiresAt = freeAt + intervalMs + QUIET_MS;
    // Timers are never exact. If every job that missed its turn by a moment went to the back, the limit would idle.
    const end = hadTurn && line.front <= freeAt + intervalMs / 2 ? 'front' : 'back';
    const turn = Math.max(freeAt, line[end]);
    line[end] = turn + intervalMs;
    return Math.ceil(turn);
  }

  private lineOf(allowance: string): Line {
    const known = this.lines.get(allowance);
    if (known && known.expiresAt > Date.now()) return known;
    const line = { back: 0, front: 0, expiresAt: 0 };
    this.lines.set(allowance, line);
    return line;
  }
}
