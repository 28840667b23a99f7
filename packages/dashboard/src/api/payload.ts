// What the server sends to the page. Both sides compile this folder, so it imports only plain types.
// During a deploy an open page polls processes of two versions, so a field keeps its name.
import type { IncidentList } from './incidents.js';

export type * from './incidents.js';

export type Health = 'good' | 'warn' | 'bad';
export type CircuitState = 'closed' | 'open' | 'half-open';
export type Action = 'force' | 'reset' | 'replay' | 'resolve' | 'discard';

/** The dead letter that an action is for. For `resolve` it is the body of `POST act`. */
export interface Resolution {
  /** That of the dead letter which the operator saw. The job may have died again since, at another step. */
  readonly diedAt: string;
  readonly result?: unknown;
}

/** The response to `GET data`. */
export interface DashboardData {
  /** The name of the process that responded. */
  readonly servedBy: string;
  readonly hasActions: boolean;
  readonly isSearch: boolean;
  readonly processes: readonly LiveProcess[];
  readonly gone: readonly { readonly id: string; readonly name: string; readonly ageMs: number }[];
  /** The process that responded cannot reach the store, so the data is only its own. */
  readonly isCutOff: boolean;
  readonly store: 'up' | 'down' | undefined;
  /** The policies into which a fault is injected. */
  readonly faults: readonly string[];
  readonly outbox: { readonly backlog: number; readonly oldestMs: number } | undefined;
  /** The requests that were shed in the last 30 seconds. */
  readonly shed: number;
  /** The repeated 5xx responses of the last 30 seconds that no dependency's card explains. */
  readonly faultyAnswers: readonly { readonly what: string; readonly times: number }[];
  /** What `protectClients` did in the last 30 seconds. Missing from a process of an earlier version. */
  readonly protections?: readonly RecentProtection[];
  /** Missing from a process of an earlier version. */
  readonly incidents?: IncidentList;
  readonly consumers: readonly ConsumerRow[];
  readonly systems: readonly SystemRow[];
  readonly dependencies: readonly DependencyCard[];
  readonly failures: FailureTable;
  /** Missing if the app has no queue. */
  readonly deadLetters: QueueStatus | undefined;
  readonly audit: { readonly checks: readonly AuditCheck[]; readonly findings: readonly AuditFinding[] };
}

/** The response to `POST act`. */
export interface ActionResult {
  readonly outcome: ActionOutcome;
  /** A sentence for the operator. */
  readonly reason?: string | undefined;
  /** Whether the action reached every process. */
  readonly isForAll: boolean;
}

/** After `'refused'` nothing has changed. After `'unknown'` the action may have happened, or may yet. */
export type ActionOutcome = 'done' | 'refused' | 'unknown';

export interface LiveProcess {
  readonly id: string;
  readonly name: string;
  readonly isFailing: boolean;
  /** False if the process reports only its circuits. */
  readonly isRecorded: boolean;
}

/** A few seconds of one dependency. The latency is that of the worst second, or 0 if no call ran. */
export type Point = readonly [calls: number, errors: number, p95Ms: number];

/** The last minute of one dependency. */
export interface Traffic {
  /** The last five seconds, or those since the circuit closed. */
  readonly recent: Point;
  readonly points: readonly Point[];
  readonly retries: number;
  readonly refused: number;
  readonly fallbacks: number;
  /** The root cause of the latest error, if there are recent errors. */
  readonly cause?: string | undefined;
}

export interface PoolUsage {
  readonly name: string;
  readonly running: number;
  readonly queued: number;
  readonly maxConcurrent: number;
  readonly isAuto: boolean;
}

export interface DependencyCard {
  readonly name: string;
  readonly tone: Health;
  /** How many processes call the dependency, and the names of those in which it is failing. */
  readonly processes: number;
  readonly failingIn: readonly string[];
  readonly circuit: CircuitState | undefined;
  /** How many keys' circuits are open, if the main circuit is not. */
  readonly openKeys: number;
  /** In how many processes the circuit is forced open, and when an operator did that. */
  readonly forcedIn: number;
  readonly forcedAt: number | undefined;
  readonly cause: string | undefined;
  readonly nextProbeAt: number | undefined;
  readonly traffic: Traffic | undefined;
  readonly pools: readonly PoolUsage[];
}

export interface FailureRow {
  /** A sequence number within one process. */
  readonly number: number;
  readonly at: number;
  readonly requestId: string | undefined;
  readonly dependency: string | undefined;
  readonly operation: string;
  readonly outcome: string;
  readonly message: string;
}

export interface FailureTable {
  readonly rows: readonly (FailureRow & { readonly key: string; readonly process: string })[];
  /** Every live process still has all its failures since this time. */
  readonly since: number;
  /** How many processes have not yet responded to the search. */
  readonly awaited: number;
}

export interface ConsumerRow {
  readonly name: string;
  readonly held: number;
  readonly retried: number;
  readonly dead: number;
  /** The cause, while the consumer receives no events. */
  readonly stopped: string | undefined;
}

export type ProtectionAction = 'held' | 'resent' | 'dropped' | 'reclaimed' | 'cut';

export interface RecentProtection {
  readonly address: string;
  readonly action: ProtectionAction;
  readonly times: number;
}

/** A server that the app calls. */
export interface SystemRow {
  readonly name: string;
  readonly calls: number;
  readonly errors: number;
  readonly meanMs: number | undefined;
  readonly guardedBy: readonly string[];
  readonly isUnguarded: boolean;
  readonly unguardedAt: readonly string[];
  readonly hasOwnTimeout: boolean;
  /** What `protectClients` has done, in the processes in which it covers the server. */
  readonly protection?: Readonly<Record<ProtectionAction, number>> | undefined;
  /** Every process that makes unguarded calls has `protectClients` for them. */
  readonly isProtected?: boolean;
}

export interface DeadLetterRow {
  readonly id: string;
  readonly name: string;
  readonly step: string | undefined;
  readonly diedAt: string;
  readonly requestId: string | undefined;
  readonly mayHaveHappened: boolean;
  readonly reason:
    | 'in-doubt'
    | 'permanent'
    | 'out-of-time'
    | 'max-tries'
    | 'not-undone'
    | 'worker-deaths'
    | 'not-runnable'
    | 'plan-changed';
  readonly code: string;
  readonly message: string;
}

/** A job that was searched for, replayed, resolved or discarded. It has no state once it has left the queue. */
export interface JobRow {
  readonly ticket: string;
  readonly state: string | undefined;
  /** The search found it. A dead letter that is found is in `rows` instead. */
  readonly isFound?: boolean;
  /** Set while it is a dead letter. */
  readonly diedAt?: string | undefined;
  readonly plan?: PlanOutcome | undefined;
  readonly waitingFor?:
    | { readonly reason: WaitReason; readonly step?: string | undefined; readonly until?: string | undefined }
    | undefined;
}

/** What a plan that has ended did. */
export interface PlanOutcome {
  readonly status: string;
  readonly steps: readonly (readonly [name: string, status: string])[];
}

export type WaitReason = 'time' | 'key' | 'limit' | 'dead-letter' | 'retry' | 'callback' | 'worker';

/** The contents are missing until the queue responds. */
export interface QueueStatus {
  /** A read or a search is still running. */
  readonly isAsking?: boolean;
  /** The latest read failed. */
  readonly isAway?: boolean;
  /** The number of dead letters, of which `rows` is one page. */
  readonly count?: number;
  readonly offset?: number;
  readonly page?: number;
  readonly rows?: readonly DeadLetterRow[];
  readonly backlog?: number;
  /** How many jobs wait for each cause. Here `time` is any wait with a set end. */
  readonly waiting?:
    Readonly<Record<'worker' | 'time' | 'key' | 'limit' | 'dead-letter', number>> | undefined;
  readonly jobs?: readonly JobRow[];
}

export interface AuditCheck {
  readonly rule: string;
  readonly title: string;
  readonly status: string;
  readonly note?: string | undefined;
}

export interface AuditFinding {
  readonly rule: string;
  readonly operation: string;
  /** Each name, if `operation` stands for several. */
  readonly operations?: readonly string[] | undefined;
  readonly message: string;
}
