import type { PoolSettings } from './bulkhead.options.js';
import { Queue } from './queue.js';

/** One bulkhead at one moment. */
export interface PoolSnapshot extends PoolSettings {
  readonly name: string;
  readonly running: number;
  readonly queued: number;
}

/** Is given a permit, and removes itself from each queue. */
type Waiter = (permit: Permit) => void;

/** The right to one slot. Its holder may lend it on, and the slot is free once both are done with it. */
export class Permit {
  private lent = false;
  private released = false;
  private borrowers: Queue<Waiter> | undefined;

  constructor(
    readonly pool: Pool,
    private readonly source: { takeBack(): void },
  ) {}

  lend(): Permit | undefined {
    if (this.lent || this.released) return undefined;
    this.lent = true;
    return new Permit(this.pool, this);
  }

  enqueue(waiter: Waiter): () => void {
    return (this.borrowers ??= new Queue()).add(waiter);
  }

  takeBack(): void {
    const next = this.released ? undefined : this.borrowers?.first;
    if (next) return next(new Permit(this.pool, this));
    this.lent = false;
    if (this.released) this.source.takeBack();
  }

  release(): void {
    this.released = true;
    if (!this.lent) this.source.takeBack();
  }
}

/** A counting semaphore with a bounded queue. It knows nothing of calls. */
export class Pool {
  private running = 0;
  /** Injected faults that leave no slot free. */
  private exhaustions = 0;
  private readonly queue = new Queue<Waiter>();

  constructor(
    readonly name: string,
    readonly settings: PoolSettings,
  ) {}

  get canQueue(): boolean {
    return this.queue.length < this.settings.maxQueue;
  }

  tryAcquire(): Permit | undefined {
    if (this.exhaustions > 0 || this.running >= this.settings.maxConcurrent) return undefined;
    this.running += 1;
    return new Permit(this, this);
  }

  /** Returns the function that removes the waiter. */
  enqueue(waiter: Waiter): () => void {
    return this.queue.add(waiter);
  }

  /** A freed slot goes straight to the first waiter, so that no newcomer can overtake it. */
  takeBack(): void {
    this.running -= 1;
    this.admitWaiters();
  }

  /** Returns the function that frees the slots again. Call it once. */
  exhaust(): () => void {
    this.exhaustions += 1;
    return () => {
      this.exhaustions -= 1;
      this.admitWaiters();
    };
  }

  snapshot(): PoolSnapshot {
    const running = this.exhaustions > 0 ? this.settings.maxConcurrent : this.running;
    return { name: this.name, running, queued: this.queue.length, ...this.settings };
  }

  private admitWaiters(): void {
    for (let next = this.queue.first; next; next = this.queue.first) {
      const permit = this.tryAcquire();
      if (!permit) return;
      next(permit);
    }
  }
}
