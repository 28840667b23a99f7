import { now } from '../time/clock.js';
import { RollingCounter } from '../time/rolling-counter.js';

export interface BudgetSettings {
  readonly ratio: number;
  /** `Infinity` switches the budget off. */
  readonly reserve: number;
}

const SPAN_MS = 10_000;

/** Keeps one dependency's retries to a share of its calls, so that an outage does not multiply its load. */
export class RetryBudget {
  /** Its calls that are waiting to retry, or retrying. */
  retrying = 0;
  private readonly calls = new RollingCounter(SPAN_MS);
  private readonly retries = new RollingCounter(SPAN_MS);

  constructor(readonly settings: BudgetSettings) {}

  countCall(at: number): void {
    this.calls.add(at);
  }

  trySpend(): boolean {
    const at = now();
    const { ratio, reserve } = this.settings;
    if (this.retries.total(at) + 1 > reserve + ratio * this.calls.total(at)) return false;
    this.retries.add(at);
    return true;
  }
}

/** Caps the calls that one app holds in retry. No dependency may take more than a quarter. */
export class RetryCapacity {
  retrying = 0;

  constructor(private readonly limit = 1_000) {}

  hasRoomFor(budget: RetryBudget): boolean {
    return this.retrying < this.limit && budget.retrying < Math.max(1, Math.floor(this.limit / 4));
  }

  /** Returns the function that gives the place back. */
  occupy(budget: RetryBudget): () => void {
    this.retrying += 1;
    budget.retrying += 1;
    return () => {
      this.retrying -= 1;
      budget.retrying -= 1;
    };
  }
}
