import type { CallOptions } from '../../../core/src/internal.js';
import type { Delivery, FailureKind } from '../../../errors/src/index.js';
import type { LimitRefusal } from '../../../errors/src/internal.js';
import type { QueueSettings } from '../options/queue.options.js';

/** How one run of a task went wrong. */
export interface TaskFailure {
  readonly ok: false;
  readonly error: unknown;
  readonly kind: FailureKind;
  readonly delivery: Delivery;
  /** A transient failure, or one of our refusals: it is worth trying later. */
  readonly isTransient: boolean;
  /** Running it again would do nothing twice. */
  readonly mayRepeat: boolean;
  /** Its effect may have landed, or may yet. */
  readonly isInDoubt: boolean;
  /** The wait that the dependency asked for. */
  readonly retryAfterMs?: number;
  /** One of our own policies refused the call before it could have any effect. */
  readonly isRefused?: boolean;
  /** Set if a rate limit refused it, or a call that it made. `isOwn` means that it is on the task itself, whose method did not start. */
  readonly limit?: (LimitRefusal & { readonly isOwn: boolean }) | undefined;
  /** Set if the method was given up and runs on. Resolves when the method has really ended. */
  readonly stillRunning?: Promise<void> | undefined;
}

export type Ending =
  { readonly ok: true; readonly result: unknown; readonly isResultDropped?: true | undefined } | TaskFailure;

/** A guarded method that can be called by name: a tool, or a method that defers. */
export interface Task {
  readonly name: string;
  readonly idempotent: boolean;
  /** Set if it only starts the work, and a callback ends it. */
  readonly callbackWithinMs?: number;
  /** The tool's `queue` settings. */
  readonly queue?: QueueSettings | undefined;
  /** For a step of a plan, the tool that undoes it. */
  readonly compensate?: string | undefined;
  /** Never rejects. */
  invoke(args: readonly unknown[], options: CallOptions): Promise<Ending>;
}

/** A failure that is not tried again. */
export function finalFailure(
  facts: Pick<TaskFailure, 'error' | 'kind' | 'delivery' | 'isInDoubt'>,
): TaskFailure {
  return { ...facts, ok: false, isTransient: false, mayRepeat: false };
}

/** A failure from outside the method, such as a step's input function that threw. */
export const programmingFailure = (error: unknown): TaskFailure =>
  finalFailure({ error, kind: 'programming', delivery: 'not-sent', isInDoubt: false });
