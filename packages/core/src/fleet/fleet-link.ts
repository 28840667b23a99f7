import { setTimeout as sleep } from 'node:timers/promises';
import { errorClassName } from '../../../errors/src/internal.js';
import { waitAtMost } from '../../../platform/src/internal.js';
import { outsideCall } from '../context/detached.js';
import { runInScope } from '../context/scope.js';
import type { Warnings } from '../events/warnings.js';
import type { LimitRequest, Store } from './store.js';

// 100 ms, counted in ticks: a stall of our own event loop is one tick, and so is not blamed on the store.
const TICK_MS = 20;
const PATIENCE_IN_TICKS = 5;
const PROBE_EVERY_MS = 250;
const START_UP_WAIT_MS = 1_000;

/** A write, since a read-only or full store answers a ping and still cannot count. */
const PROBE: LimitRequest = {
  id: 'probe',
  key: '',
  cost: 1,
  ahead: 0,
  rate: { algorithm: 'token-bucket', limit: 1_000_000, burst: 1_000_000, per: 1_000 },
};

/** The way to the store. It gives up on one that is slow or down, and rejoins by itself. */
export class FleetLink {
  isUp = false;
  private isClosed = false;
  private tick = 0;
  private watchdog: NodeJS.Timeout | undefined;
  /** What each unanswered question resolves, oldest first, with the tick at which it was asked. */
  private readonly pending = new Map<(answer: undefined) => void, number>();
  private readonly firstJoin: Promise<void>;

  constructor(
    private readonly store: Store,
    private readonly warnings: Warnings,
  ) {
    this.firstJoin = this.rejoin();
  }

  /** Gives a client that is still connecting a moment, so that the first requests are counted by the fleet. */
  async ready(): Promise<void> {
    await waitAtMost(START_UP_WAIT_MS, this.firstJoin);
    if (!this.isUp) this.warn('is not answering');
  }

  /** The store's answer, or `undefined` if there is none in time. It never rejects. */
  ask<Answer>(question: (store: Store) => Promise<Answer>): Promise<Answer | undefined> {
    if (!this.isUp) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      this.pending.set(resolve, this.tick);
      this.watchdog ??= runInScope(undefined, () => setInterval(() => this.checkPending(), TICK_MS));
      // Our own commands are no effect of whichever method is running.
      outsideCall(() => question(this.store)).then(
        (answer) => this.pending.delete(resolve) && resolve(answer),
        (error: unknown) => this.pending.has(resolve) && this.leave(`failed with ${errorClassName(error)}`),
      );
    });
  }

  close(): void {
    this.isClosed = true;
    this.leave('was closed');
  }

  private checkPending(): void {
    this.tick += 1;
    const [oldest] = this.pending.values();
    if (oldest === undefined) this.stopWatchdog();
    else if (this.tick - oldest > PATIENCE_IN_TICKS)
      this.leave(`did not answer within ${TICK_MS * PATIENCE_IN_TICKS} ms`);
  }

  private stopWatchdog(): void {
    clearInterval(this.watchdog);
    this.watchdog = undefined;
  }

  private leave(problem: string): void {
    this.isUp = false;
    this.stopWatchdog();
    for (const resolve of this.pending.keys()) resolve(undefined);
    this.pending.clear();
    if (this.isClosed) return;
    this.warn(problem);
    runInScope(undefined, () => void this.pause().then(() => this.rejoin()));
  }

  /** One probe at a time, so that nothing piles up in a client whose server is frozen. */
  private async rejoin(): Promise<void> {
    let wasSlow = false;
    while (!this.isClosed) {
      const askedAt = performance.now();
      const answered = await outsideCall(() => this.store.take(PROBE)).then(
        () => true,
        () => false,
      );
      this.isUp = answered && !this.isClosed && performance.now() - askedAt <= TICK_MS * PATIENCE_IN_TICKS;
      if (this.isUp) return;
      // The first slow answer may only have waited for the connection.
      if (!answered || wasSlow) await this.pause();
      wasSlow = answered;
    }
  }

  private pause(): Promise<void> {
    return sleep(PROBE_EVERY_MS, undefined, { ref: false });
  }

  private warn(problem: string): void {
    this.warnings.everyMinute(
      'store',
      () => `${this.store.name} ${problem}; this process uses its own limits and circuits until it is back.`,
    );
  }
}
