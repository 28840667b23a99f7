import { firstFound, isObject } from '../../../platform/src/internal.js';
import { causeChain } from '../verdict/thrown-value.js';
import type { FailureContext } from './failure-context.js';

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
