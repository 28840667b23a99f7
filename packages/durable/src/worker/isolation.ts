/**
 * Lets a job that may be killing its workers run alone, so that only the culprit is there at the next death.
 * Jobs enter in order, and no more wait than the worker's concurrency.
 */
export class Isolation {
  private readonly inside = new Set<Promise<unknown>>();
  private lastAlone: Promise<unknown> = Promise.resolve();

  run<Result>(isAlone: boolean, work: () => Promise<Result>): Promise<Result> {
    const result = Promise.all(isAlone ? this.inside : [this.lastAlone]).then(work);
    const over = Promise.allSettled([result]);
    this.inside.add(over);
    if (isAlone) this.lastAlone = over;
    return result.finally(() => this.inside.delete(over));
  }
}
