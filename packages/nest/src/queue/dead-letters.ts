import type { Delivery, FailureContext, FailureKind } from '../../../core/src/index.js';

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
  /** For a plan, what became of each step. */
  readonly result?: unknown;
  readonly requestId: string | undefined;
  /** ISO 8601. */
  readonly diedAt: string;
}

/** The app's dead letters. Inject it. */
export abstract class DeadLetters {
  /** Newest first. `limit` is 1,000 by default. */
  abstract list(page?: { readonly offset?: number; readonly limit?: number }): Promise<DeadLetter[]>;
  abstract count(): Promise<number>;
  /** Queues it again, with the same idempotency key. A plan keeps the steps that it finished. */
  abstract replay(id: string): Promise<void>;
  /** Deletes it for good. */
  abstract discard(id: string): Promise<void>;
}
