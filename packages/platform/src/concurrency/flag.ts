/** A condition that waiting calls can watch, such as "the app is closing". */
export class Flag {
  raised = false;
  /** One per call that is waiting to retry, and those are capped. */
  private watchers: Set<() => void> | undefined;

  raise(): void {
    this.raised = true;
    this.watchers?.forEach((watcher) => watcher());
  }

  lower(): void {
    this.raised = false;
  }

  /** Returns the function that stops watching. */
  watch(watcher: () => void): () => void {
    const watchers = (this.watchers ??= new Set()).add(watcher);
    return () => watchers.delete(watcher);
  }
}
