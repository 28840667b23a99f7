import { Queue, Semaphore } from '../../../../platform/src/internal.js';
import type { AttemptObserver } from '../../call/attempt-observer.js';
import type { AdaptiveLimit } from './adaptive-limit.js';
import * as lazy from './adaptive.lazy.js';
import type { PoolGroup } from './pool-group.js';

/** Receives a permit, and removes itself from each queue. */
type Waiter = (permit: Permit) => void;

/** How long work that was given up may keep its slot. */
const RECLAIM_AFTER_MS = 60_000;

/** The right to one slot. Its holder may lend it on, and the slot is free once both are done with it. */
export class Permit implements AttemptObserver {
  private borrower: Permit | undefined;
  private released = false;
  private borrowers: Queue<Waiter> | undefined;
  private reclaimer: NodeJS.Timeout | undefined;

  constructor(
    readonly pool: Pool,
    private source: Permit | Pool,
    /** The adaptive limit that counts it, and must hear how its work went. */
    readonly limit?: AdaptiveLimit,
  ) {}

  lend(): Permit | undefined {
    return this.borrower || this.released ? undefined : (this.borrower = new Permit(this.pool, this));
  }

  enqueue(waiter: Waiter): () => void {
    return (this.borrowers ??= new Queue()).add(waiter);
  }

  takeBack(): void {
    this.borrower = undefined;
    const waiter = this.borrowers?.first;
    if (waiter) this.pool.serve(waiter, this.lend()!);
  }

  /** A borrower takes its place, or a method that keeps starting itself would leave a chain of spent permits. */
  onEnd(): void {
    if (this.released) return;
    this.released = true;
    if (this.reclaimer) clearTimeout(this.reclaimer);
    const { borrower, source } = this;
    if (!borrower) return source.takeBack();
    borrower.source = source;
    if (source instanceof Permit) source.borrower = borrower;
  }

  /** Work that never ends would hold its slot for good. */
  onAbandon(): void {
    this.reclaimer ??= setTimeout(() => {
      this.pool.owner.onReclaim();
      this.onEnd();
    }, RECLAIM_AFTER_MS).unref();
  }
}

/** The slots of one bulkhead, or of one of its keys. It knows nothing of calls. */
export class Pool {
  readonly semaphore = new Semaphore(() =>
    this.owner.isExhausted || this.limit?.hasRoom === false ? 0 : this.owner.settings.maxConcurrent,
  );
  /** Work that was given up no longer counts here, but keeps its slot. */
  limit: AdaptiveLimit | undefined;
  /** How many waiters have had their turn, which shows whether the queue moves. */
  served = 0;

  constructor(
    readonly owner: PoolGroup,
    readonly key: string | undefined,
  ) {
    this.resetLimit();
  }

  get canQueue(): boolean {
    return this.semaphore.queued < this.owner.settings.maxQueue;
  }

  tryAcquire(): Permit | undefined {
    // An adaptive limit makes room as time passes, and the waiters come first.
    if (this.limit) this.semaphore.admitWaiters();
    if (this.semaphore.tryAcquire()) return this.issuePermit();
    this.limit?.noteRefusal();
    return undefined;
  }

  /** Returns the function that removes the waiter. */
  enqueue(waiter: Waiter): () => void {
    return this.semaphore.enqueue(() => this.serve(waiter, this.issuePermit()));
  }

  serve(waiter: Waiter, permit: Permit): void {
    this.served += 1;
    waiter(permit);
  }

  takeBack(): void {
    this.semaphore.release();
    if (this.semaphore.running + this.semaphore.queued === 0) this.owner.onIdle(this);
  }

  resetLimit(): void {
    const { auto } = this.owner.settings;
    this.limit = auto && new lazy.AdaptiveLimit(auto);
    this.semaphore.admitWaiters();
  }

  private issuePermit(): Permit {
    this.limit?.noteStart();
    return new Permit(this, this, this.limit);
  }
}
