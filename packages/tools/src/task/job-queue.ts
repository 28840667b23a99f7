import type { JobKind, JobState } from '../../../jobs/src/internal.js';
import type { KeyUse } from '../../../ledger/src/internal.js';

/** Runs one SQL statement with these values for its placeholders. */
export type SqlQuery = (sql: string, values: string[]) => unknown;

export interface JobRequest {
  readonly ticket: string;
  readonly kind: JobKind;
  readonly name: string;
  readonly args: readonly unknown[];
  readonly idempotencyKey: string;
  /** The keys that it has already sent. */
  readonly keyUses?: readonly KeyUse[];
  /** The user chose the ticket, and may have used it for something else. */
  readonly isOwnTicket?: boolean;
  /** It goes to the outbox, through this. */
  readonly transaction?: SqlQuery | undefined;
  /** It has just failed, so its first run should wait. */
  readonly isDeferred?: boolean;
}

/** Where a queued call has got to. */
export interface JobStatus<Result = unknown> {
  readonly state: JobState;
  /** `cancel` was called, and the job is still stopping, waiting for a callback or being undone. */
  readonly isCancelling?: true | undefined;
  /** The latest value that the tool gave to `currentCall().progress`. */
  readonly progress?: unknown;
  /** For a plan that has not ended, the steps that have begun. */
  readonly steps?: Readonly<
    Record<
      string,
      'running' | 'waiting' | 'succeeded' | 'failed' | 'compensating' | 'compensated' | 'compensation-failed'
    >
  >;
  readonly waitingFor?: {
    readonly reason: 'retry' | 'callback' | 'worker';
    readonly step?: string | undefined;
    /** The next try, or the end of the wait for a callback, in ISO 8601. */
    readonly until?: string;
    /** What the last try failed with. */
    readonly error?: JobStatus['error'];
  };
  /** It succeeded, and its result was over `maxBytes`. */
  readonly isResultDropped?: true | undefined;
  /** As JSON. For a plan it is the plan's result, whose own `status` may be `'failed'`. */
  readonly result?: Result;
  /** What a client may be told of a dead one. */
  readonly error?: { readonly code: string; readonly message: string };
}

/** What tools need of a queue. */
export interface JobQueue {
  submit(request: JobRequest): Promise<void>;
  status(ticket: string): Promise<JobStatus | undefined>;
  /** Says whether it came before the job's end, or gives `undefined` if there is no such job. */
  cancel(ticket: string): Promise<boolean | undefined>;
  /** Says whether this callback was the one that counted. */
  callBack(
    token: string,
    outcome: { readonly result: unknown } | { readonly error: unknown },
  ): Promise<boolean>;
}
