import type { PoolSettings } from './bulkhead.options.js';
import { Line } from './line.js';

/** One bulkhead at one moment. */
export interface PoolSnapshot extends PoolSettings {
  readonly name: string;
  readonly running: number;
  readonly queued: number;
}

/** Takes a lease, and leaves every line that it stands in. */
type Waiter = (lease: Lease) => void;

/** The right to one slot. Its holder may lend it on, and the slot is free once both are done with it. */
export class Lease {
  private lent = false;
  private released = false;
  private borrowers: Line<Waiter> | undefined;

  constructor(
    readonly pool: Pool,
    private readonly source: { takeBack(): void },
  ) {}

  lend(): Lease | undefined {
    if (this.lent) return undefined;
    this.lent = true;
    return new Lease(this.pool, this);
  }

  awaitReturn(waiter: Waiter): () => void {
    return (this.borrowers ??= new Line()).join(waiter);
  }

  takeBack(): void {
    const next = this.released ? undefined : this.borrowers?.first;
    if (next) return next(new Lease(this.pool, this));
    this.lent = false;
    if (this.released) this.source.takeBack();
  }

  release(): void {
    this.released = true;
    if (!this.lent) this.source.takeBack();
  }
}

/** A counting semaphore with a bounded line. It knows nothing of calls. */
export class Pool {
  private running = 0;
  /** Injected faults that leave no slot free. */
  private exhaustions = 0;
  private readonly line = new Line<Waiter>();

  constructor(
    readonly name: string,
    readonly settings: PoolSettings,
  ) {}

  get canQueue(): boolean {
    return this.line.length < this.settings.maxQueue;
  }

  tryAcquire(): Lease | undefined {
    if (this.exhaustions > 0 || this.running >= this.settings.maxConcurrent) return undefined;
    this.running += 1;
    return new Lease(this, this);
  }

  /** Returns the function that leaves the line. */
  awaitSlot(waiter: Waiter): () => void {
    return this.line.join(waiter);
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
    return { name: this.name, running, queued: this.line.length, ...this.settings };
  }

  private admitWaiters(): void {
    for (let next = this.line.first; next; next = this.line.first) {
      const lease = this.tryAcquire();
      if (!lease) return;
      next(lease);
    }
  }
}
