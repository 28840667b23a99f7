import type { KeyUse } from '../../../core/src/internal.js';
import type { JobKind } from '../../../nest/src/internal.js';

export interface JobRequest {
  readonly ticket: string;
  readonly kind: JobKind;
  readonly name: string;
  readonly args: readonly unknown[];
  readonly idempotencyKey: string;
  /** The keys that it has already sent. */
  readonly keyUses?: readonly KeyUse[];
  /** It has just failed, so its first run should wait. */
  readonly isDeferred?: boolean;
}

/** Where a queued call has got to. */
export interface JobStatus<Result = unknown> {
  /** `'waiting'` is for the next try, or for a callback. */
  readonly state: 'queued' | 'running' | 'waiting' | 'succeeded' | 'dead';
  /** As JSON. For a plan it is the plan's result, whose own `status` may be `'failed'`. */
  readonly result?: Result;
  /** What a client may be told of a dead one. */
  readonly error?: { readonly code: string; readonly message: string };
}

/** What tools need of a queue. */
export interface JobQueue {
  submit(request: JobRequest): Promise<void>;
  status(ticket: string): Promise<JobStatus | undefined>;
  /** Says whether this callback was the one that counted. */
  callBack(
    token: string,
    outcome: { readonly result: unknown } | { readonly error: unknown },
  ): Promise<boolean>;
}
