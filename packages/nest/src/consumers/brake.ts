import { now } from '../../../platform/src/internal.js';

const FREE_RUN = 10;
const FIRST_GAP_MS = 100;
const LONGEST_GAP_MS = 5_000;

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

  noteDead(): void {
    this.run += 1;
  }

  noteHandled(): void {
    this.run = this.nextAt = 0;
  }
}
