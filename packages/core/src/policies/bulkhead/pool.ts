import type { AttemptObserver } from '../../pipeline/attempt.js';
import { Queue } from '../../pipeline/queue.js';
import type { PoolSettings } from './bulkhead.options.js';

/** Is given a permit, and removes itself from each queue. */
type Waiter = (permit: Permit) => void;

/** How long work that was given up may keep its slot. */
const RECLAIM_AFTER_MS = 60_000;

/** What the pools of one bulkhead have in common. */
export interface PoolOwner {
  readonly settings: PoolSettings;
  /** An injected fault leaves no slot free. */
  readonly isExhausted: boolean;
  onIdle(pool: Pool): void;
  onReclaim(): void;
}

/** The right to one slot. Its holder may lend it on, and the slot is free once both are done with it. */
export class Permit implements AttemptObserver {
  private lent = false;
  private released = false;
  private borrowers: Queue<Waiter> | undefined;
  private reclaimer: NodeJS.Timeout | undefined;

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

  onEnd(): void {
    if (this.released) return;
    this.released = true;
    if (this.reclaimer) clearTimeout(this.reclaimer);
    if (!this.lent) this.source.takeBack();
  }

  /** Work that never ends would hold its slot for good. */
  onAbandon(): void {
    this.reclaimer ??= setTimeout(() => {
      this.pool.owner.onReclaim();
      this.onEnd();
    }, RECLAIM_AFTER_MS).unref();
  }
}

/** A counting semaphore with a bounded queue. It knows nothing of calls. */
export class Pool {
  running = 0;
  private readonly queue = new Queue<Waiter>();

  constructor(
    readonly owner: PoolOwner,
    readonly key: string | undefined,
  ) {}

  get queued(): number {
    return this.queue.length;
  }

  get canQueue(): boolean {
    return this.queued < this.owner.settings.maxQueue;
  }

  tryAcquire(): Permit | undefined {
    if (this.owner.isExhausted || this.running >= this.owner.settings.maxConcurrent) return undefined;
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

  admitWaiters(): void {
    for (let next = this.queue.first; next; next = this.queue.first) {
      const permit = this.tryAcquire();
      if (!permit) return;
      next(permit);
    }
    if (this.running === 0) this.owner.onIdle(this);
  }
}
