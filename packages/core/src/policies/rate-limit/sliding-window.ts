import type { LimitDecision } from '../../fleet/store.js';
import { type Allowance, type Demand, refusedFor } from './allowance.js';

/** The start time and cost of each call in the window, which is what makes it exact. */
export class SlidingWindow implements Allowance {
  idleAt = 0;
  /** In order. Those before `head` have left the window, and are cut off in batches. */
  private starts: number[] = [];
  private costs: number[] = [];
  private head = 0;
  private used = 0;

  take(at: number, { rate: { limit, per }, cost }: Demand, ahead: number): LimitDecision {
    this.expire(at - per);
    const wanted = ahead + cost;
    if (this.used + wanted > limit) {
      const fullWindows = Math.ceil(wanted / limit) - 1;
      const excess = this.used + wanted - (fullWindows + 1) * limit;
      return refusedFor((excess > 0 ? this.startThatFrees(excess) + per - at : 0) + fullWindows * per);
    }

    this.starts.push(at);
    this.costs.push(cost);
    this.used += cost;
    this.idleAt = at + per;
    return {
      granted: true,
      waitMs: 0,
      remaining: limit - this.used,
      resetMs: this.starts[this.head]! + per - at,
      giveBack: () => this.remove(at, cost),
    };
  }

  /** Once this call has left the window, so much has been freed. */
  private startThatFrees(amount: number): number {
    const { starts, costs, head } = this;
    if (this.used === starts.length - head) return starts[head + amount - 1]!;
    let index = head;
    for (let freed = costs[index]!; freed < amount; freed += costs[index]!) index += 1;
    return starts[index]!;
  }

  private expire(upTo: number): void {
    while (this.head < this.starts.length && this.starts[this.head]! <= upTo)
      this.used -= this.costs[this.head++]!;
    if (this.head * 2 <= this.starts.length) return;
    this.starts = this.starts.slice(this.head);
    this.costs = this.costs.slice(this.head);
    this.head = 0;
  }

  private remove(start: number, cost: number): void {
    const index = this.starts.findLastIndex((each, at) => each === start && this.costs[at] === cost);
    if (index < this.head) return;
    this.starts.splice(index, 1);
    this.costs.splice(index, 1);
    this.used -= cost;
  }
}
