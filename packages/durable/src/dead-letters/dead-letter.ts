import type { StoredFailure } from '../journal/stored-failure.js';
import type { JobKind } from '../steps/job-definition.js';

/** A queued call or plan that needs a person. It is kept until it is replayed, resolved or discarded. */
export interface DeadLetter {
  /** Unique among all tenants. For a job with no tenant it is the ticket. */
  readonly id: string;
  /** Set if a tenant queued it. */
  readonly tenant?: string;
  /** Set with `tenant`: the ticket by which that tenant knows it. */
  readonly ticket?: string;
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

export interface DeadLetterPage {
  readonly offset?: number;
  readonly limit?: number;
  readonly requestId?: string;
}
