import type { Delivery, FailureContext, FailureKind } from '../../core/src/index.js';

export type JobKind = 'method' | 'tool' | 'plan';

/** A failure as the queue keeps it. */
export interface StoredFailure {
  readonly name: string;
  /** Cleaned, as in the log. */
  readonly message: string;
  readonly kind: FailureKind;
  /** `'unknown'` means that a replay may do the work twice. */
  readonly delivery: Delivery;
  readonly status: number;
  readonly code: string;
  /** What a client may be told. */
  readonly publicMessage: string;
  readonly context?: Omit<FailureContext, 'originalError'>;
}

/** A queued call or plan that needs a person. It is kept until it is replayed or discarded. */
export interface DeadLetter {
  /** Its ticket. */
  readonly id: string;
  readonly kind: JobKind;
  /** The tool, the plan, or `Class.method`. */
  readonly name: string;
  /** The first of `args`. */
  readonly input: unknown;
  readonly args: readonly unknown[];
  readonly error: StoredFailure;
  /** For a plan, the step that needs a person. */
  readonly step: string | undefined;
  /** Ask the other system before you replay it. If no worker could run a plan, it is true of any step that has not been undone. */
  readonly mayHaveHappened: boolean;
  /** Why it was not tried again. */
  readonly reason:
    | 'in-doubt'
    | 'permanent'
    | 'out-of-time'
    | 'max-tries'
    | 'not-undone'
    | 'worker-deaths'
    | 'not-runnable'
    | 'plan-changed';
  /** For a plan, what became of each step. */
  readonly result?: unknown;
  readonly requestId: string | undefined;
  /** ISO 8601. */
  readonly diedAt: string;
}

/** The app's dead letters. Inject it. */
export abstract class DeadLetters {
  /** Newest first. `limit` is 1,000 by default. `requestId` keeps those that one request queued, of the newest 10,000. */
  abstract list(page?: {
    readonly offset?: number;
    readonly limit?: number;
    readonly requestId?: string;
  }): Promise<DeadLetter[]>;
  /** The dead letter with this ticket, if there is one. */
  abstract get(id: string): Promise<DeadLetter | undefined>;
  abstract count(): Promise<number>;
  /** Queues it again, with the same idempotency key. A plan keeps the steps that it finished, and the doubt about any step but `step`. */
  abstract replay(id: string): Promise<void>;
  /** Deletes it for good. */
  abstract discard(id: string): Promise<void>;
}
