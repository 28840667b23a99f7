import type { PoolSettings } from '../bulkhead/bulkhead.options.js';
import { Pool, type PoolSnapshot } from '../bulkhead/pool.js';
import { Flag } from '../call/flag.js';
import { Chaos } from '../chaos/chaos.js';
import { Breaker } from '../circuit-breaker/breaker.js';
import type { CircuitSettings } from '../circuit-breaker/circuit-breaker.options.js';
import type { CircuitSnapshot } from '../circuit-breaker/circuit-handle.js';
import { type Classifier, firstOpinionOf } from '../classify/classifier.js';
import { diagnose } from '../classify/classify.js';
import type { Diagnosis } from '../classify/verdict.js';
import { FleetLink } from '../fleet/fleet-link.js';
import { SharedCircuits } from '../fleet/shared-circuits.js';
import type { Store } from '../fleet/store.js';
import { JobBoard } from '../jobs/job-board.js';
import { ConfigurationError } from '../options/configuration-error.js';
import type { ParsedPolicy } from '../policy/policy.options.js';
import { Limit, type LimitSnapshot } from '../rate-limit/limit.js';
import type { Rate } from '../rate-limit/rate-limit.options.js';
import { type BudgetSettings, RetryBudget, RetryCapacity } from '../retry/retry-budget.js';
import { watchWrites } from '../retry/write-watch.js';
import { EventBus } from './events.js';
import { StateRegistry } from './state-registry.js';
import { errorClassName, type WarningLogger, Warnings } from './warnings.js';

export interface RuntimeSettings {
  readonly defaults?: ParsedPolicy;
  readonly policies?: Readonly<Record<string, ParsedPolicy>>;
  readonly classifiers?: readonly Classifier[];
  readonly maxConcurrentRetries?: number;
  readonly store?: Store;
  readonly chaos?: boolean;
}

/** The present state of every breaker, bulkhead and rate limit. */
export interface ResilienceSnapshot {
  readonly circuits: readonly CircuitSnapshot[];
  readonly bulkheads: readonly PoolSnapshot[];
  readonly rateLimits: readonly LimitSnapshot[];
  /** Whether the store is answering, where there is one. */
  readonly store: 'up' | 'down' | undefined;
  readonly hasQueue: boolean;
  /** The names that a fault is being injected into. */
  readonly faults: readonly string[];
  /** The calls that are waiting to retry, or retrying. */
  readonly retrying: number;
}

/** Everything that one application's policies share. Two runtimes share nothing. */
export class Runtime {
  readonly defaults: ParsedPolicy;
  readonly policies: ReadonlyMap<string, ParsedPolicy>;
  readonly warnings: Warnings;
  /** Raised as the app begins to close, which ends every backoff. */
  readonly closing = new Flag();
  readonly events = new EventBus((fault) =>
    this.warnings.everyMinute(
      'listener',
      () => `An event listener threw ${errorClassName(fault)}; no call was affected.`,
    ),
  );
  readonly breakers = new StateRegistry<CircuitSettings, Breaker>('circuit breaker', (name, settings) =>
    this.createBreaker(name, settings),
  );
  readonly limits = new StateRegistry<Rate, Limit>(
    'rate limit',
    (name, rate, id) => new Limit(name, id, rate, this.fleet),
  );
  readonly pools = new StateRegistry<PoolSettings, Pool>(
    'bulkhead',
    (name, settings) => new Pool(name, settings),
  );

  readonly budgets = new StateRegistry<BudgetSettings, RetryBudget>(
    'retry budget',
    (_name, settings) => new RetryBudget(settings),
  );
  readonly retryCapacity: RetryCapacity;
  readonly jobs = new JobBoard();
  readonly chaos: Chaos;
  backoffScale = 1;

  private readonly fleet: FleetLink | undefined;
  private readonly sharedCircuits: SharedCircuits[] = [];
  private readonly classifier: Classifier | undefined;
  private stopWatchingWrites: (() => void) | undefined = watchWrites();

  constructor(logger: WarningLogger, settings: RuntimeSettings = {}) {
    this.defaults = settings.defaults ?? {};
    this.policies = new Map(Object.entries(settings.policies ?? {}));
    this.warnings = new Warnings(logger);
    this.chaos = new Chaos(settings.chaos === true, this.warnings);
    this.fleet = settings.store && new FleetLink(settings.store, this.warnings);
    this.retryCapacity = new RetryCapacity(settings.maxConcurrentRetries);
    this.classifier =
      settings.classifiers &&
      firstOpinionOf(settings.classifiers, (index, fault) => {
        const problem =
          fault instanceof ConfigurationError ? fault.message : `it threw ${errorClassName(fault)}.`;
        this.warnings.everyMinute(
          `classifier ${index}`,
          () => `classifiers[${index}] was passed over; ${problem}`,
        );
      });
  }

  /** Waits a moment for the store, and takes over the fleet's circuits. */
  async joinFleet(): Promise<void> {
    await this.fleet?.ready();
    await Promise.all(this.sharedCircuits.map((circuits) => circuits.sync()));
  }

  diagnose(error: unknown): Diagnosis {
    return diagnose(error, this.classifier);
  }

  snapshot(): ResilienceSnapshot {
    return {
      circuits: this.breakers.all().flatMap((breaker) => breaker.snapshot()),
      bulkheads: this.pools.all().map((pool) => pool.snapshot()),
      rateLimits: this.limits.all().map((limit) => limit.snapshot()),
      store: this.fleet && (this.fleet.isUp ? 'up' : 'down'),
      hasQueue: this.jobs.connect !== undefined,
      faults: this.chaos.activeNames,
      retrying: this.retryCapacity.retrying,
    };
  }

  /** Lets go of timers and subscriptions, once the last calls have drained. */
  dispose(): void {
    this.stopWatchingWrites?.();
    this.stopWatchingWrites = undefined;
    this.fleet?.close();
    for (const circuits of this.sharedCircuits) circuits.stop();
    for (const breaker of this.breakers.all()) breaker.shutdown();
  }

  private createBreaker(name: string, settings: CircuitSettings): Breaker {
    const breaker = new Breaker(name, settings, this.events);
    if (settings.shared && this.fleet) this.sharedCircuits.push(new SharedCircuits(breaker, this.fleet));
    return breaker;
  }
}
