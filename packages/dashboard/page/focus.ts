/** Runs a change of the page. A focused element that moves keeps the focus, and one that is removed passes it to its container. */
export function keepingFocus(change: () => void): void {
  const candidates: HTMLElement[] = [];
  let node: Element | null | undefined = document.activeElement;
  while (node instanceof HTMLElement && node !== document.body) {
    candidates.push(node);
    node = node.parentElement?.closest('[tabindex]');
  }
  change();
  if (document.activeElement === document.body)
    candidates.find(({ isConnected }) => isConnected)?.focus({ preventScroll: true });
}

export function hasSelectionIn(id: string): boolean {
  const selection = getSelection();
  if (!selection || selection.isCollapsed) return false;
  return document.getElementById(id)?.contains(selection.anchorNode) === true;
}
