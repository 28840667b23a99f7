import type { IncidentStore } from './incident-store.js';
import type { MemberStore } from './member-store.js';
import type { NoteStore } from './note-store.js';
import type { RecordStore } from './record-store.js';

/** How many calls may start in a span of time. `per` is in milliseconds. */
export interface Rate {
  readonly algorithm: 'sliding-window' | 'token-bucket';
  readonly limit: number;
  readonly per: number;
  /** The most that may start at once. For a window it is `limit`. */
  readonly burst: number;
}

/** A rate limit's decision on one call. */
export interface LimitDecision {
  readonly granted: boolean;
  /** If refused, the wait before it could start. */
  readonly waitMs: number;
  /** How many more could start now. */
  readonly remaining: number;
  /** The time until that number next grows. */
  readonly resetMs: number;
  /** Returns the place of a call that did not run after all. */
  giveBack(): void;
}

/** One call's request for a place in a limit. */
export interface LimitRequest {
  /** Names the limit, and is the same in every process. */
  readonly id: string;
  readonly rate: Rate;
  readonly key: string;
  /** How much of the allowance it takes: a whole number from 1 to `rate.burst`. */
  readonly cost: number;
  /** The cost of the calls that wait before it in this process, for which room must be left. */
  readonly ahead: number;
}

/** A store's decision on a `LimitRequest`. */
export type SharedLimitDecision = Omit<LimitDecision, 'giveBack'> & { giveBack(): Promise<unknown> };

/** The last thing that any process decided about one circuit. */
export interface CircuitNotice {
  /** Empty for a breaker's main circuit. */
  readonly key: string;
  readonly change: 'open' | 'forced' | 'reset';
  /** How much longer an open circuit stays open. */
  readonly remainingMs: number;
  readonly id: string;
}

/** State that the processes of a fleet share. Its methods may fail or hang; the library carries on without it. */
export interface Store {
  /** What warnings call it. */
  readonly name: string;
  take(request: LimitRequest): Promise<SharedLimitDecision>;
  /** `open` must not replace `forced`, and a reset of the main circuit clears the keyed ones. */
  announce(breaker: string, notice: CircuitNotice): Promise<unknown>;
  notices(breaker: string): Promise<CircuitNotice[]>;
  /** Only `@Idempotent` needs it. */
  readonly records?: RecordStore;
  /** @internal Only `runOnce` needs it. */
  readonly notes?: NoteStore;
  /** Without it, `fleet()` and the dashboard show one process. */
  readonly members?: MemberStore;
  /** Without it, `incidents()` knows only what this process has seen since it started. */
  readonly incidents?: IncidentStore;
  /** Called as the app starts. A rejection stops the start, so report an outage through `warn` instead. */
  start?(warn: (message: string) => void): Promise<void>;
  /** Called when the app has closed, for a store that has connections of its own. */
  close?(): Promise<void>;
}
