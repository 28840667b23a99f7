interface Place<Item> {
  readonly item: Item;
  before: Place<Item> | undefined;
  after: Place<Item> | undefined;
}

/** A first-in, first-out line that anyone can leave in constant time. */
export class Line<Item> {
  length = 0;
  private head: Place<Item> | undefined;
  private tail: Place<Item> | undefined;

  get first(): Item | undefined {
    return this.head?.item;
  }

  /** Returns the function that leaves the line. Call it once. */
  join(item: Item): () => void {
    const place: Place<Item> = { item, before: this.tail, after: undefined };
    if (this.tail) this.tail.after = place;
    else this.head = place;
    this.tail = place;
    this.length += 1;

    return () => {
      if (place.before) place.before.after = place.after;
      else this.head = place.after;
      if (place.after) place.after.before = place.before;
      else this.tail = place.before;
      this.length -= 1;
    };
  }
}
