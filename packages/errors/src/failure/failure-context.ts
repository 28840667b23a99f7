import type { Delivery } from '../verdict/verdict.js';

/** What is known of a failure that came out of a guarded call. */
export interface FailureContext {
  /** The guarded method where it began, as `Class.method`. */
  readonly operation: string;
  /** That method's policy name, or else the operation. */
  readonly policy: string;
  /** The most attempts that any call in the chain made. It is 0 if a policy refused the call. */
  readonly attempts: number;
  /** How long the outermost call took. */
  readonly elapsedMs: number;
  /** The worst delivery of all the attempts. */
  readonly delivery: Delivery;
  /** The guarded calls that the failure passed through, outermost first. */
  readonly chain: readonly string[];
  /** The shapes of the arguments, or what the policy's `describeArgs` returned. */
  readonly args: unknown;
  readonly requestId: string | undefined;
  /** If a fallback threw this error: the failure that the fallback was handling. */
  readonly originalError?: unknown;
}
