import type { PolicyState, Runtime } from '../../runtime/runtime.js';
import { StateRegistry } from '../../runtime/state-registry.js';
import { type BudgetSettings, RetryBudget } from './retry-budget.js';

/** One app's retries: a budget per dependency, and a cap of which no dependency may take more than a quarter. */
export class Retries implements PolicyState {
  readonly budgets = new StateRegistry<BudgetSettings, RetryBudget>(
    'retry budget',
    (_name, settings) => new RetryBudget(settings),
  );
  backoffScale = 1;
  private retrying = 0;
  private readonly limit: number;

  constructor({ settings }: Runtime<{ readonly maxConcurrentRetries?: number }>) {
    this.limit = settings.maxConcurrentRetries ?? 1_000;
  }

  hasRoomFor(budget: RetryBudget): boolean {
    return this.retrying < this.limit && budget.retrying < Math.max(1, Math.floor(this.limit / 4));
  }

  /** Returns the function that releases the place. */
  acquire(budget: RetryBudget): () => void {
    this.retrying += 1;
    budget.retrying += 1;
    return () => {
      this.retrying -= 1;
      budget.retrying -= 1;
    };
  }

  reset(): void {
    for (const budget of this.budgets.all()) budget.reset();
  }

  snapshot(): { retrying: number } {
    return { retrying: this.retrying };
  }
}
