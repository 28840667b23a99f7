// Keeps what the operator is about to press where it is, while the page around it changes.

let position: { x: number; y: number } | undefined;
/** Space that is added to the page where scrolling alone cannot make up for a change. */
let slack = { above: 0, below: 0 };

addEventListener('pointermove', ({ pointerType, x, y }) => {
  position = pointerType === 'touch' ? undefined : { x, y };
});
document.documentElement.addEventListener('pointerleave', () => (position = undefined));

export function underPointer(selector: string): Element | undefined {
  return (position && document.elementFromPoint(position.x, position.y)?.closest(selector)) ?? undefined;
}

function setSlack(above: number, below: number): void {
  slack = { above, below };
  const main = document.querySelector('main');
  if (main) main.style.paddingBlock = `${above}px ${below}px`;
}

/** Runs a change of the page, and scrolls so that the control under the pointer stays there. */
export function keepingUnderPointer(change: () => void): void {
  const anchor = underPointer('main :is(button, a, summary, .card:has(button), tr:has(button))');
  const top = anchor?.getBoundingClientRect().top ?? 0;
  change();
  if (!anchor?.isConnected) return setSlack(0, 0);

  const drift = (): number => Math.round(anchor.getBoundingClientRect().top - top);
  for (const scroller of [anchor.closest('.scroll'), window])
    if (drift() !== 0) scroller?.scrollBy(0, drift());
  if (drift() < 0) setSlack(slack.above - drift(), slack.below);
  if (drift() > 0) {
    setSlack(slack.above, slack.below + drift() + Math.max(0, innerHeight - document.body.offsetHeight));
    scrollBy(0, drift());
  }
}

/** Sorts the new items as the shown ones are. Those that are not shown yet come last. */
export function inOrderOf<Item extends { readonly name: string }>(
  shown: readonly Item[],
  items: readonly Item[],
): Item[] {
  const places = new Map(shown.map(({ name }, place) => [name, place]));
  const placeOf = ({ name }: Item): number => places.get(name) ?? shown.length;
  return items.toSorted((a, b) => placeOf(a) - placeOf(b));
}
