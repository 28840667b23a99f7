import type { HedgeSettings } from './hedge.options.js';

const FEWEST_SAMPLES = 100;
const MOST_SAMPLES = 1_000;
/** Sorting the samples for every call would cost more than the call. */
const SAMPLES_PER_ESTIMATE = 50;
const CALLS_PER_HEDGE = 10;
const MOST_SAVED_HEDGES = 10;

/** One dependency's recent latencies, and its budget of hedges. */
export class Hedging {
  private readonly samples: number[] = [];
  private sampled = 0;
  private estimateMs: number | undefined;
  /** The budget, counted in calls. The first call may be hedged in advance. */
  private credit: number;

  constructor(
    readonly name: string,
    public settings: HedgeSettings,
  ) {
    this.credit = settings.maxExtra * CALLS_PER_HEDGE - 1;
  }

  /** `undefined` while there are too few samples. */
  get delayMs(): number | undefined {
    return 'ms' in this.settings.after ? this.settings.after.ms : this.estimateMs;
  }

  configure(settings: HedgeSettings): void {
    this.settings = settings;
    this.estimate();
  }

  countCall(): void {
    this.credit = Math.min(this.credit + 1, MOST_SAVED_HEDGES * CALLS_PER_HEDGE);
  }

  trySpend(): boolean {
    if (this.credit < CALLS_PER_HEDGE) return false;
    this.credit -= CALLS_PER_HEDGE;
    return true;
  }

  addSample(ms: number): void {
    this.samples[this.sampled++ % MOST_SAMPLES] = ms;
    if (this.sampled % SAMPLES_PER_ESTIMATE === 0) this.estimate();
  }

  private estimate(): void {
    const { after } = this.settings;
    if ('ms' in after || this.sampled < FEWEST_SAMPLES) return;
    const sorted = Float64Array.from(this.samples).toSorted();
    // Just past it, so that a call that takes exactly so long is not hedged.
    this.estimateMs = Math.ceil(sorted[Math.floor((sorted.length * after.percentile) / 100)]!) + 1;
  }
}
