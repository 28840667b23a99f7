import { Queue } from '../../../../platform/src/internal.js';

/** One call's place in a queue. */
export interface QueueEntry {
  readonly cost: number;
  /** Called when all before it have left. */
  onTurn: (() => void) | undefined;
  leave(): void;
}

/**
 * The calls that wait for one allowance, first in, first out. Nothing is booked for them, so one that leaves
 * has no turn to give back. Its length is bounded by what the limit admits within `maxWait`.
 */
export class WaitQueue {
  /** The total cost of the waiting calls. */
  cost = 0;
  private readonly places = new Queue<QueueEntry>();

  constructor(private readonly onEmpty: () => void) {}

  get first(): QueueEntry | undefined {
    return this.places.first;
  }

  join(cost: number): QueueEntry {
    const place: QueueEntry = { cost, onTurn: undefined, leave: () => this.leave(place, remove) };
    const remove = this.places.add(place);
    this.cost += cost;
    return place;
  }

  private leave(place: QueueEntry, remove: () => void): void {
    const wasFirst = this.first === place;
    remove();
    this.cost -= place.cost;
    if (!this.first) this.onEmpty();
    else if (wasFirst) this.first.onTurn?.();
  }
}
