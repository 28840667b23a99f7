import { firstFound, isObject } from '../../../platform/src/internal.js';
import { causeChain } from '../verdict/thrown-value.js';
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

export interface FailureRecord {
  readonly error: unknown;
  readonly context: FailureContext;
  /** Its retries are used up, so no enclosing call may repeat it. */
  readonly isFinal: boolean;
}

/**
 * The failures of the guarded calls that were made in one scope. Keeping them here, and not on the
 * error, is what lets a shared or frozen error object be thrown by many calls.
 */
export class FailureLog {
  latest: FailureRecord | undefined;
  /** An entry lives as long as its error does. */
  private byError: WeakMap<object, FailureRecord> | undefined;
  private lastPrimitive: FailureRecord | undefined;

  note(record: FailureRecord): void {
    this.latest = record;
    if (isObject(record.error)) (this.byError ??= new WeakMap()).set(record.error, record);
    else this.lastPrimitive = record;
  }

  /** The record of this error, or of one that it wraps. */
  find(error: unknown): FailureRecord | undefined {
    return firstFound(causeChain(error), (link) => {
      if (isObject(link)) return this.byError?.get(link);
      return Object.is(this.lastPrimitive?.error, link) ? this.lastPrimitive : undefined;
    });
  }
}
