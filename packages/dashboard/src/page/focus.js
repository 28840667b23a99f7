/** Runs a change of the page. If that moves the focused element it keeps the focus, and if it goes, what held it gets it. */
export function keepingFocus(change) {
  const holders = [];
  for (
    let node = document.activeElement;
    node && node !== document.body;
    node = node.parentElement?.closest('[tabindex]')
  )
    holders.push(node);
  change();
  if (document.activeElement === document.body)
    holders.find((node) => node.isConnected)?.focus({ preventScroll: true });
}

export function hasSelectionIn(id) {
  const selection = getSelection();
  return !selection.isCollapsed && document.getElementById(id)?.contains(selection.anchorNode) === true;
}
