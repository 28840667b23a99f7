import type { LimitDecision, Rate } from '../../fleet/store.js';
import { type Allowance, refusedFor } from './allowance.js';

/** The start time of each call in the window, which is what makes it exact. */
export class SlidingWindow implements Allowance {
  /** In order. Those before `head` have left the window, and are cut off in batches. */
  private starts: number[] = [];
  private head = 0;

  constructor(private readonly rate: Rate) {}

  get idleAt(): number {
    return (this.starts.at(-1) ?? -Infinity) + this.rate.per;
  }

  take(at: number, maxWaitMs: number): LimitDecision {
    const { limit, per } = this.rate;
    this.expire(at - per);
    const { starts, head } = this;
    const used = starts.length - head;
    const start = Math.max(at, starts.at(-1) ?? at, used < limit ? at : starts.at(-limit)! + per);
    const waitMs = start - at;
    if (waitMs > maxWaitMs) return refusedFor(waitMs);

    starts.push(start);
    const remaining = Math.max(0, limit - used - 1);
    return {
      granted: true,
      waitMs,
      remaining,
      resetMs: starts[head]! + per - at,
      giveBack: () => this.remove(start),
    };
  }

  private expire(upTo: number): void {
    while (this.head < this.starts.length && this.starts[this.head]! <= upTo) this.head += 1;
    if (this.head * 2 <= this.starts.length) return;
    this.starts = this.starts.slice(this.head);
    this.head = 0;
  }

  private remove(start: number): void {
    const index = this.starts.lastIndexOf(start);
    if (index >= this.head) this.starts.splice(index, 1);
  }
}
