/** One call's place in a queue. */
export interface Place {
  readonly cost: number;
  /** Called when all before it have left. */
  onTurn: (() => void) | undefined;
}

/**
 * The calls that wait for one allowance, first in, first out. Nothing is booked for them, so one that leaves
 * has no turn to give back. Its length is bounded by what the limit admits within `maxWait`.
 */
export class WaitQueue {
  /** Of all that are waiting. */
  cost = 0;
  private readonly places = new Set<Place>();

  constructor(private readonly onEmpty: () => void) {}

  get first(): Place | undefined {
    return this.places.values().next().value;
  }

  join(cost: number): Place {
    const place = { cost, onTurn: undefined };
    this.places.add(place);
    this.cost += cost;
    return place;
  }

  leave(place: Place): void {
    const wasFirst = this.first === place;
    this.places.delete(place);
    this.cost -= place.cost;
    if (this.places.size === 0) this.onEmpty();
    else if (wasFirst) this.first!.onTurn?.();
  }
}
