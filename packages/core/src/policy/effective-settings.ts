import type { PoolSettings } from '../bulkhead/bulkhead.options.js';
import type { CircuitSettings } from '../circuit-breaker/circuit-breaker.options.js';
import type { FallbackKind } from '../fallback/fallback.options.js';
import type { Rate } from '../rate-limit/rate-limit.options.js';
import type { BudgetSettings } from '../retry/retry-budget.js';
import type { RetrySettings } from '../retry/retry.options.js';

type Named<Settings> = Settings & { readonly name: string };

/** What an operation really runs with, after every layer of options. Times are in ms, and `Infinity` is no limit. */
export interface EffectiveSettings {
  timeout: { readonly attempt: number; readonly total: number };
  retry?: Named<RetrySettings> & { readonly budget: BudgetSettings; readonly hasRetryOn: boolean };
  circuitBreaker?: Named<CircuitSettings>;
  bulkhead?: Named<PoolSettings>;
  rateLimits: Named<Rate>[];
  fallbacks: FallbackKind[];
}
