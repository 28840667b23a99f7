import type { Stop } from '../../../platform/src/internal.js';
import type { ClientCall, NextTry } from '../adapter/client-adapter.js';

/** How a pool's adapter ends one caller's wait early. */
export interface WaitEnding {
  /** The rules have cut the wait. */
  cut(error: unknown): void;
  /** The server refuses connections, and this caller is held no longer. */
  refuse(error: unknown): void;
}

interface Waiter {
  readonly call: ClientCall;
  readonly ending: WaitEnding;
  readonly stopWait: Stop;
  stopHold: Stop | undefined;
  /** The error that it would have had without a hold. */
  refusal?: unknown;
  /** The refused dials that go on when this caller's next try is due. */
  dials: NextTry[];
}

/**
 * The callers who wait for a connection of one pool. A pool's dial serves whoever is first in line, so it is held
 * as long as any of them is. Each is held or refused by itself: a health check does not wait behind a held dial,
 * and does not take another caller down with it.
 */
export class PoolWaiters {
  private readonly waiters = new Set<Waiter>();
  private lastRefusal: unknown;
  /** A dial has been held, and none has succeeded since. */
  isInOutage = false;
  private isClosed = false;

  get isEmpty(): boolean {
    return this.waiters.size === 0;
  }

  /** Returns what to call when the pool has answered the caller. */
  add(call: ClientCall, ending: WaitEnding): Stop {
    const stopWait = call.wait('connection', (error) => this.remove(waiter, () => ending.cut(error)));
    const waiter: Waiter = { call, ending, stopWait, stopHold: undefined, dials: [] };
    this.waiters.add(waiter);
    return () => this.remove(waiter);
  }

  /** A dial of the pool has failed. It means what `ClientCall.hold` means. */
  hold(error: unknown, dial: NextTry): Stop | undefined {
    if (this.isClosed) return undefined;
    this.lastRefusal = error;
    const waiters = [...this.waiters];
    for (const waiter of waiters) waiter.stopHold ??= this.holdWaiter(waiter, error);
    const held = waiters.filter(({ stopHold }) => stopHold);
    const pacer = held.find(({ dials }) => dials.length === 0) ?? held[0];
    if (!pacer) return undefined;
    pacer.dials.push(dial);
    this.isInOutage = true;
    for (const waiter of held) waiter.refusal = error;
    // Later, so that no caller's code runs before the dial knows that it is held.
    const refused = waiters.filter(({ stopHold }) => !stopHold);
    if (refused.length > 0) process.nextTick(() => refused.forEach((waiter) => this.refuse(waiter)));
    return () => void (pacer.dials = pacer.dials.filter((each) => each !== dial));
  }

  /** A dial has succeeded, so those who still wait are merely in line. */
  noteConnected(): void {
    if (this.lastRefusal === undefined) return;
    this.lastRefusal = undefined;
    this.isInOutage = false;
    for (const waiter of this.waiters) {
      waiter.stopHold?.();
      this.resume(waiter);
    }
  }

  /**
   * The pool is ending, and may never answer those in its line. All who wait because of an outage get the error
   * that they would have had at once.
   */
  close(): void {
    this.isClosed = true;
    for (const waiter of Array.from(this.waiters))
      if (this.isInOutage || waiter.refusal) this.refuse(waiter, this.lastRefusal ?? waiter.refusal);
  }

  private holdWaiter(waiter: Waiter, error: unknown): Stop | undefined {
    return waiter.call.hold(error, { retry: () => this.resume(waiter), fail: () => this.refuse(waiter) });
  }

  private resume(waiter: Waiter): void {
    waiter.stopHold = undefined;
    for (const dial of waiter.dials.splice(0)) dial.retry();
  }

  private refuse(waiter: Waiter, error = this.lastRefusal): void {
    if (error !== undefined) this.remove(waiter, () => waiter.ending.refuse(error));
  }

  private remove(waiter: Waiter, answer?: () => void): void {
    if (!this.waiters.delete(waiter)) return;
    waiter.stopWait();
    waiter.stopHold?.();
    answer?.();
    // A failed dial would take the next caller with it, so it fails only if there is none.
    const isNeeded = this.waiters.size > 0 && !this.isClosed;
    for (const dial of waiter.dials.splice(0)) dial[isNeeded ? 'retry' : 'fail']();
  }
}
