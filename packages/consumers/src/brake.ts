import type { FullVerdict } from '../../errors/src/internal.js';
import { now } from '../../platform/src/internal.js';
import type { DeadReason } from './broker/progress.js';

const FREE_RUN = 10;
const FIRST_GAP_MS = 100;
const LONGEST_GAP_MS = 5_000;
/** A dependency has judged the event's own data, as with a 404 or a duplicate key. */
const ABOUT_THE_EVENT = new Set(['upstream', 'constraint', 'invalid-input', 'missing-row']);

/** Slows a consumer whose events all become dead letters, so that one bad deploy does not empty the queue. */
export class Brake {
  private run = 0;
  private nextAt = 0;

  /** How long a new event must wait before it asks again. At 0 it may begin. */
  waitMs(): number {
    if (this.run < FREE_RUN) return 0;
    const leftMs = Math.ceil(this.nextAt - now());
    if (leftMs > 0) return leftMs;
    this.nextAt = now() + Math.min(FIRST_GAP_MS * 2 ** (this.run - FREE_RUN), LONGEST_GAP_MS);
    return 0;
  }

  /** An event that was refused for its own content shows that the handler works. */
  noteDead(reason: DeadReason, { kind, category }: FullVerdict): void {
    if (reason === 'unreadable') return;
    if (reason === 'permanent' && (kind === 'business' || ABOUT_THE_EVENT.has(category))) this.noteHandled();
    else this.run += 1;
  }

  noteHandled(): void {
    this.run = this.nextAt = 0;
  }
}
