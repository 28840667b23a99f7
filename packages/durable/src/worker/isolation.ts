/**
 * Lets a job that may be killing its workers run alone, so that only the culprit is there at the next death.
 * Jobs enter in order, and no more wait than the worker's concurrency.
 */
export class Isolation {
  private readonly inside = new Set<Promise<unknown>>();
  /** The last job that must run alone, until it has ended. */
  private lastAlone: Promise<unknown> | undefined;

  run<Result>(isAlone: boolean, work: () => Promise<Result>): Promise<Result> {
    const turn = isAlone ? Promise.all(this.inside) : this.lastAlone;
    const result = turn ? turn.then(work) : work();
    const leave = (): void => {
      this.inside.delete(over);
      if (this.lastAlone === over) this.lastAlone = undefined;
    };
    const over = result.then(leave, leave);
    this.inside.add(over);
    if (isAlone) this.lastAlone = over;
    return result;
  }
}
