import type { FullVerdict } from '../../../errors/src/internal.js';
import { exponentialDelay, now } from '../../../platform/src/internal.js';
import type { DeadReason } from '../broker/progress.js';

const THRESHOLD = 10;
const FIRST_GAP_MS = 100;
const MAX_GAP_MS = 5_000;
/** In these categories a dependency has rejected the event's own data, as with a 404 or a duplicate key. */
const BAD_DATA_CATEGORIES = new Set(['upstream', 'constraint', 'invalid-input', 'missing-row']);

/** Slows a consumer whose events all become dead letters, so that one bad deploy does not empty the queue. */
export class DeadLetterThrottle {
  private deadInARow = 0;
  private nextAt = 0;

  /** Returns 0 if a new event may begin, or else how long it must wait before calling this again. */
  waitMs(): number {
    if (this.deadInARow < THRESHOLD) return 0;
    const leftMs = Math.ceil(this.nextAt - now());
    if (leftMs > 0) return leftMs;
    this.nextAt =
      now() + Math.min(exponentialDelay(FIRST_GAP_MS, this.deadInARow - THRESHOLD + 1), MAX_GAP_MS);
    return 0;
  }

  /** An event that was refused for its own content shows that the handler works. */
  recordDeadLetter(reason: DeadReason, { kind, category }: FullVerdict): void {
    if (reason === 'unreadable') return;
    if (reason === 'permanent' && (kind === 'business' || BAD_DATA_CATEGORIES.has(category)))
      this.recordSuccess();
    else this.deadInARow += 1;
  }

  recordSuccess(): void {
    this.deadInARow = this.nextAt = 0;
  }
}
