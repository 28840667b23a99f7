import { type Rank, RANKS } from '../../../durable/src/internal.js';

/** A queue that is served by rank, and within a rank by arrival. */
export class RankedLine<Item> {
  private readonly byRank = new Map<Rank, Set<Item>>(Object.values(RANKS).map((rank) => [rank, new Set()]));

  get first(): Item | undefined {
    for (const items of this.byRank.values()) for (const item of items) return item;
    return undefined;
  }

  add(item: Item, rank: Rank): void {
    this.byRank.get(rank)!.add(item);
  }

  /** Moves an item to the back of this rank, if it is served later than that. */
  raise(item: Item, to: Rank): void {
    for (const [rank, items] of this.byRank) if (rank > to && items.delete(item)) this.add(item, to);
  }

  delete(item: Item): void {
    for (const items of this.byRank.values()) items.delete(item);
  }
}
