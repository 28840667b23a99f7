import { createHash } from 'node:crypto';
import type { LimitRefusal } from '../../../errors/src/internal.js';
import { LRUCache } from '../../../platform/src/internal.js';
import type { EntryOf } from '../journal/entry.js';

const MAX_LINES = 10_000;
/** A line for whose turns no job has come in this time, and in this many intervals, has stalled: its jobs were cancelled. */
const STALLED_AFTER = { ms: 1_000, intervals: 5 };

type Postponement = Pick<EntryOf<'postponed'>, 'until' | 'turn'>;

/** The turns that were given out for one allowance. Times are milliseconds since 1970. */
interface Line {
  readonly startedAt: number;
  intervalMs: number;
  /** The next turn behind all others. */
  back: number;
  /** The next turn for a job that came a little too early for its last. */
  front: number;
  /** When a job last came for its turn or, at first, when the first is due. */
  movedAt: number;
}

/**
 * Gives each job that a rate limit refused a time to come back, at the limit's rate. A turn books nothing in the
 * limit, so processes need not agree: together they send too many, and those that are refused get another turn.
 */
export class Pacer {
  private readonly lines = new LRUCache<string, Line>({ maxSize: MAX_LINES, sizeCalculation: () => 1 });

  nextTurn({ allowance, waitMs, intervalMs }: LimitRefusal, hadTurn: boolean): Postponement {
    const now = Date.now();
    const freeAt = now + waitMs;
    // The id is stored, and a limit's key may be a secret.
    const id = createHash('sha256').update(allowance).digest('base64url').slice(0, 16);
    const line = this.movingLine(id) ?? { startedAt: now, intervalMs, back: 0, front: 0, movedAt: freeAt };
    this.lines.set(id, line);
    // Timers are never exact. If every job that missed its turn by a moment went to the back, the limit would idle.
    const end = hadTurn && line.front <= freeAt + intervalMs / 2 ? 'front' : 'back';
    const until = Math.max(freeAt, line[end]);
    line[end] = until + intervalMs;
    line.intervalMs = intervalMs;
    return { until: Math.ceil(until), turn: { line: id, givenAt: now } };
  }

  /** Whether a postponed step may be tried now. Its turn binds it only while the line before it moves. */
  admits({ until, turn }: Postponement): boolean {
    const isDue = until <= Date.now();
    if (!turn) return isDue;
    const line = this.movingLine(turn.line);
    if (line && isDue) line.movedAt = Math.max(line.movedAt, Date.now());
    return isDue || !line || line.startedAt > turn.givenAt;
  }

  /** Shortens the line, for a step that will not come for its turn. */
  giveBack({ until, turn }: Postponement): void {
    const line = turn && until > Date.now() ? this.lines.get(turn.line) : undefined;
    if (line) line.back -= line.intervalMs;
  }

  private movingLine(id: string): Line | undefined {
    const line = this.lines.get(id);
    const { ms, intervals } = STALLED_AFTER;
    return line && Date.now() < line.movedAt + ms + intervals * line.intervalMs ? line : undefined;
  }
}
