import type { StartWatchers } from '../../../ledger/src/internal.js';
import type { WarningLogger } from '../events/warnings.js';
import { Fleet } from '../fleet/fleet.js';
import type { PoolSnapshot } from '../policies/bulkhead/pool-group.js';
import type { CircuitSnapshot } from '../policies/circuit-breaker/circuit-handle.js';
import type { LimitSnapshot } from '../policies/rate-limit/limit.js';
import { type PolicyState, Runtime, type RuntimeSettings, type StateClass } from '../runtime/runtime.js';
import { POLICIES } from './policy-list.js';

/** The present state of every breaker, bulkhead and rate limit. */
export interface ResilienceSnapshot {
  /** The calls that are waiting to retry, or retrying. */
  readonly retrying: number;
  readonly circuits: readonly CircuitSnapshot[];
  readonly bulkheads: readonly PoolSnapshot[];
  readonly rateLimits: readonly LimitSnapshot[];
  /** The names that a fault is being injected into. */
  readonly faults: readonly string[];
  /** Whether the store is answering, where there is one. */
  readonly store: 'up' | 'down' | undefined;
  readonly hasQueue: boolean;
  /** For each pattern that has a `@Consumer`: the events that wait now, and the retries and dead letters since the start. */
  readonly consumers?:
    | readonly {
        readonly name: string;
        readonly held: number;
        readonly retried: number;
        readonly dead: number;
        /** The cause, while the consumer receives no events. */
        readonly stopped?: string;
      }[]
    | undefined;
  /** The committed jobs that are not yet in the queue, and the age of the oldest, as of two seconds ago at most. */
  readonly outbox?: { readonly backlog: number; readonly oldestMs: number } | undefined;
}

const STATES: readonly StateClass<PolicyState>[] = [Fleet, ...POLICIES.flatMap(({ state }) => state ?? [])];

export function createRuntime(
  logger: WarningLogger,
  settings: RuntimeSettings,
  startWatchers: StartWatchers,
): Runtime {
  const runtime = new Runtime(logger, settings, startWatchers);
  for (const state of STATES) runtime.stateOf(state);
  return runtime;
}

export function snapshotOf(runtime: Runtime, hasQueue = false): ResilienceSnapshot {
  const parts = STATES.map((state) => runtime.stateOf(state).snapshot?.());
  return Object.assign({ hasQueue }, ...parts) as ResilienceSnapshot;
}
