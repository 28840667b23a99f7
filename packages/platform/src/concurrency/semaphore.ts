import { Queue } from './queue.js';

/** A counting semaphore whose waiters are served in order. Its capacity may change at any time. */
export class Semaphore {
  /** The permits that are out. */
  running = 0;
  private readonly waiters = new Queue<() => void>();

  constructor(private readonly capacity: () => number) {}

  get queued(): number {
    return this.waiters.length;
  }

  tryAcquire(): boolean {
    if (this.running >= this.capacity()) return false;
    this.running += 1;
    return true;
  }

  /** Calls the waiter once it has a permit. Returns the function that removes it, which it must call then. */
  enqueue(waiter: () => void): () => void {
    return this.waiters.add(waiter);
  }

  /** The permit goes straight to the first waiter, so that no newcomer can overtake it. */
  release(): void {
    this.running -= 1;
    this.admitWaiters();
  }

  admitWaiters(): void {
    while (this.waiters.first && this.tryAcquire()) this.waiters.first();
  }

  async run<Result>(work: () => Promise<Result>): Promise<Result> {
    if (!this.tryAcquire())
      await new Promise<void>((resolve) => {
        const remove = this.enqueue(() => resolve(remove()));
      });
    try {
      return await work();
    } finally {
      this.release();
    }
  }
}
