import { now, RollingCounter } from '../../../../platform/src/internal.js';

export interface BudgetSettings {
  readonly ratio: number;
  /** `Infinity` switches the budget off. */
  readonly reserve: number;
}

const SPAN_MS = 10_000;

/** Keeps one dependency's retries to a share of its calls, so that an outage does not multiply its load. */
export class RetryBudget {
  /** The dependency's calls that are waiting to retry, or retrying. */
  retrying = 0;
  private calls = new RollingCounter(SPAN_MS);
  private retries = new RollingCounter(SPAN_MS);

  constructor(public settings: BudgetSettings) {}

  configure(settings: BudgetSettings): void {
    this.settings = settings;
  }

  reset(): void {
    [this.calls, this.retries] = [new RollingCounter(SPAN_MS), new RollingCounter(SPAN_MS)];
  }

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
