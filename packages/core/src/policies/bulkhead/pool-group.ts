import { isDeepStrictEqual } from 'node:util';
import type { Warnings } from '../../events/warnings.js';
import type { PoolConfig, PoolSettings } from './bulkhead.options.js';
import { Pool } from './pool.js';

/** One bulkhead at one moment. With `key`, the counts are those of all its pools, and the settings of each. */
export interface PoolSnapshot extends PoolSettings {
  readonly name: string;
  /** Of an `'auto'` limit, its present value; with `key`, the lowest. */
  readonly maxConcurrent: number;
  readonly running: number;
  readonly queued: number;
}

const MAX_BUSY_KEYS = 10_000;

/** The pools under one name: one, and one more for each key that has calls. */
export class PoolGroup {
  private readonly main: Pool;
  private readonly keyed = new Map<string, Pool>();
  private exhaustions = 0;

  constructor(
    readonly name: string,
    public settings: PoolConfig,
    private readonly warnings: Warnings,
  ) {
    this.main = new Pool(this, undefined);
  }

  /** An injected fault leaves no slot free. */
  get isExhausted(): boolean {
    return this.exhaustions > 0;
  }

  /** Keys beyond the bound share the pool of calls that have none. */
  pool(key: string | undefined): Pool {
    if (key === undefined) return this.main;
    if (!this.keyed.has(key) && this.keyed.size < MAX_BUSY_KEYS) this.keyed.set(key, new Pool(this, key));
    return this.keyed.get(key) ?? this.main;
  }

  onIdle({ key }: Pool): void {
    if (key !== undefined) this.keyed.delete(key);
  }

  onReclaim(): void {
    this.warnings.everyMinute(
      `reclaimed ${this.name}`,
      () =>
        `The bulkhead "${this.name}" took back a slot whose work had not ended a minute after it was given up; pass currentCall().signal to the client.`,
    );
  }

  configure(settings: PoolConfig): void {
    const hasNewRange = !isDeepStrictEqual(settings.auto, this.settings.auto);
    this.settings = settings;
    if (hasNewRange) this.resetLimits();
    for (const pool of this.pools()) pool.semaphore.admitWaiters();
  }

  resetLimits(): void {
    for (const pool of this.pools()) pool.resetLimit();
  }

  /** Returns the function that frees the slots again. Call it once. */
  exhaust(): () => void {
    this.exhaustions += 1;
    return () => {
      this.exhaustions -= 1;
      for (const pool of this.pools()) pool.semaphore.admitWaiters();
    };
  }

  snapshot(): PoolSnapshot {
    const sum = (count: 'running' | 'queued'): number =>
      this.pools().reduce((total, pool) => total + pool.semaphore[count], 0);
    const maxConcurrent = this.pools().reduce(
      (lowest, { limit }) => Math.min(lowest, limit?.value ?? Infinity),
      this.settings.maxConcurrent,
    );
    const running = this.isExhausted ? maxConcurrent : sum('running');
    const { auto, maxQueue, maxWait } = this.settings;
    return { name: this.name, running, queued: sum('queued'), maxConcurrent, auto, maxQueue, maxWait };
  }

  private pools(): Pool[] {
    return [this.main, ...this.keyed.values()];
  }
}
