import type { Phase } from './scenes.js';

/** A service with so many workers, and a queue that has no bound. */
export class QueueingDependency {
  private readonly queue: (() => void)[] = [];
  private busy = 0;

  constructor(
    public phase: Phase,
    private readonly luck: () => number,
  ) {}

  serve(): Promise<void> {
    const serviceMs = this.phase.serviceMs(this.luck());
    return new Promise((answer) => {
      if (serviceMs === Infinity) return;
      this.queue.push(() =>
        setTimeout(() => {
          this.busy -= 1;
          this.assignWorkers();
          answer();
        }, serviceMs),
      );
      this.assignWorkers();
    });
  }

  private assignWorkers(): void {
    for (; this.busy < this.phase.workers && this.queue.length > 0; this.busy += 1) this.queue.shift()!();
  }
}
