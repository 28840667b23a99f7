interface Node<Item> {
  readonly item: Item;
  previous: Node<Item> | undefined;
  next: Node<Item> | undefined;
}

/** A first-in, first-out queue from which any item can be removed in constant time. */
export class Queue<Item> {
  length = 0;
  private head: Node<Item> | undefined;
  private tail: Node<Item> | undefined;

  get first(): Item | undefined {
    return this.head?.item;
  }

  /** Returns the function that removes the item, if it is still there. */
  add(item: Item): () => void {
    const node: Node<Item> = { item, previous: this.tail, next: undefined };
    if (this.tail) this.tail.next = node;
    else this.head = node;
    this.tail = node;
    this.length += 1;

    return () => {
      if (!node.previous && this.head !== node) return;
      if (node.previous) node.previous.next = node.next;
      else this.head = node.next;
      if (node.next) node.next.previous = node.previous;
      else this.tail = node.previous;
      // Garbage that is already old would keep its neighbours until the next full collection.
      node.previous = node.next = undefined;
      this.length -= 1;
    };
  }

  toArray(): Item[] {
    const items: Item[] = [];
    for (let node = this.head; node; node = node.next) items.push(node.item);
    return items;
  }
}
