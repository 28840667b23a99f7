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
  private readonly line = new Line<Waiter>();

  constructor(
    readonly name: string,
    readonly settings: PoolSettings,
  ) {}

  get canQueue(): boolean {
    return this.line.length < this.settings.maxQueue;
  }

  tryAcquire(): Lease | undefined {
    if (this.running >= this.settings.maxConcurrent) return undefined;
    this.running += 1;
    return new Lease(this, this);
  }

  /** Returns the function that leaves the line. */
  awaitSlot(waiter: Waiter): () => void {
    return this.line.join(waiter);
  }

  /** A freed slot goes straight to the first waiter, so that no newcomer can overtake it. */
  takeBack(): void {
    const next = this.line.first;
    if (next) next(new Lease(this, this));
    else this.running -= 1;
  }

  snapshot(): PoolSnapshot {
    return { name: this.name, running: this.running, queued: this.line.length, ...this.settings };
  }
}
