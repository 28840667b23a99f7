import type { Delivery, FailureKind } from '../../../core/src/index.js';
import type { CallOptions } from '../../../core/src/internal.js';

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
  /** One of our own policies turned it away before it could have any effect. */
  readonly isRefused?: boolean;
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
  /** The most rounds that a queue gives it. */
  readonly maxTries?: number | undefined;
  /** For a step of a plan, the tool that undoes it. */
  readonly compensate?: string | undefined;
  /** It never rejects. */
  invoke(args: readonly unknown[], options: CallOptions): Promise<Ending>;
}

/** An ending, with the arguments that led to it and its place among the others. */
export type UnitEnding = Ending & { readonly args: readonly unknown[]; readonly order: number };

/** The unit is to be tried again later, or awaits its callback. */
export const WAITING = 'waiting';

/** Runs the units of a plan or job: at once, or durably. A unit is one step, or the undoing of one. */
export interface Performer {
  /** Someone has called `cancel` on its job. */
  readonly isCancelled: boolean;
  /** An earlier run has started a compensation, so the plan has failed whatever its steps now say. */
  readonly isUndoing: boolean;
  /** How the unit ended in an earlier run, if it did. */
  recall(unit: string, task: Task): UnitEnding | undefined;
  perform(unit: string, task: Task, makeArgs: () => readonly unknown[]): Promise<UnitEnding | typeof WAITING>;
  /** Ends a unit that an earlier run left unfinished, without running it. `undefined` if it never began. */
  abandon(unit: string, task: Task): Promise<UnitEnding | typeof WAITING | undefined>;
}

/** The one unit of a job that is no plan. */
export const CALL_UNIT = 'call';
export const STEP_PREFIX = 'step:';
export const UNDO_PREFIX = 'undo:';

export const stepOf = (unit: string): string | undefined =>
  unit === CALL_UNIT ? undefined : unit.slice(unit.indexOf(':') + 1);

/** A failure from outside the method, such as a step's input function that threw. */
export function bugEnding(error: unknown): TaskFailure {
  return {
    ok: false,
    error,
    kind: 'programming',
    delivery: 'not-sent',
    isTransient: false,
    mayRepeat: false,
    isInDoubt: false,
  };
}
