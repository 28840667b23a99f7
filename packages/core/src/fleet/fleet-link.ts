import { setTimeout as sleep } from 'node:timers/promises';
import { errorClassName } from '../../../errors/src/internal.js';
import { now, StoreTimeout, waitAtMost } from '../../../platform/src/internal.js';
import { outsideCall } from '../context/detached.js';
import { runInScope } from '../context/scope.js';
import type { Warnings } from '../events/warnings.js';
import type { LimitRequest, Store } from './store.js';

const TIMEOUT_MS = 100;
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

/** The fleet's connection to its store. It stops using a store that is slow or down, and probes until it is back. */
export class FleetLink {
  isUp = false;
  private isClosed = false;
  private timeout = new StoreTimeout(TIMEOUT_MS);
  private readonly firstJoin: Promise<void>;

  constructor(
    private readonly store: Store,
    private readonly warnings: Warnings,
  ) {
    this.firstJoin = this.rejoin();
  }

  /** Gives a client that is still connecting a moment, so that the first requests are counted by the fleet. */
  async ready(): Promise<void> {
    try {
      await this.store.start?.((message) => this.warnings.everyMinute('store problem', () => message));
    } catch (error) {
      await this.close();
      throw error;
    }
    await waitAtMost(START_UP_WAIT_MS, this.firstJoin);
    if (!this.isUp) this.warn('is not answering');
  }

  /** The command's result, or `undefined` if the store gives none in time. Never rejects. */
  run<Result>(command: (store: Store) => Promise<Result>): Promise<Result | undefined> {
    if (!this.isUp) return Promise.resolve(undefined);
    return this.timeout
      .run(
        // Our own commands are no effect of whichever method is running.
        () => outsideCall(() => command(this.store)),
        (problem, cause) => (problem === 'failed' ? `failed with ${errorClassName(cause)}` : problem),
      )
      .catch((problem: string) => {
        this.leave(problem);
        return undefined;
      });
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.isUp = false;
    await this.store.close?.();
  }

  private leave(problem: string): void {
    if (!this.isUp) return;
    this.isUp = false;
    // Commands that the lost connection never answers must not count against the next one.
    this.timeout = new StoreTimeout(TIMEOUT_MS);
    this.warn(problem);
    runInScope(undefined, () => void this.pause().then(() => this.rejoin()));
  }

  /** One probe at a time, so that nothing piles up in a client whose server is frozen. */
  private async rejoin(): Promise<void> {
    let wasSlow = false;
    while (!this.isClosed) {
      const sentAt = now();
      const answered = await outsideCall(() => this.store.take(PROBE)).then(
        () => true,
        () => false,
      );
      this.isUp = answered && !this.isClosed && now() - sentAt <= TIMEOUT_MS;
      if (this.isUp) return;
      // The first slow response may only have waited for the connection.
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
