import type { Ending, Task } from './task.js';

/** An ending, with the arguments that led to it and its place among the others. */
export type StepEnding = Ending & { readonly args: readonly unknown[]; readonly order: number };

/** The step is to be tried again later, or awaits its callback. */
export const WAITING = 'waiting';

/** Runs the steps of a plan or job, either at once or durably. A compensation is a step too, with an id of its own. */
export interface StepRunner {
  /** Someone has called `cancel` on the job. */
  readonly isCancelled: boolean;
  /** An earlier run has started a compensation, so the plan has failed whatever its steps now say. */
  readonly isUndoing: boolean;
  /** The plan's deadline has passed, so only compensations may start. */
  readonly isPastDeadline: boolean;
  /** `expire` was called, in this run or an earlier one. */
  readonly hasExpired: boolean;
  /** Records that the deadline passed before the plan had failed, so that all workers agree, whatever their clocks say. */
  expire(): Promise<void>;
  /** How the step ended in an earlier run, if it did. */
  recall(stepId: string, task: Task): StepEnding | undefined;
  run(stepId: string, task: Task, makeArgs: () => readonly unknown[]): Promise<StepEnding | typeof WAITING>;
  /** Ends a step that an earlier run left unfinished, without running it. `undefined` if it never began. */
  abandon(stepId: string, task: Task): Promise<StepEnding | typeof WAITING | undefined>;
}

/** The id of the one step of a job that is not a plan. In a plan, an id is a prefix and the step's name. */
export const CALL_STEP = 'call';
export const STEP_PREFIX = 'step:';
export const UNDO_PREFIX = 'undo:';

export const stepNameOf = (stepId: string): string | undefined =>
  stepId === CALL_STEP ? undefined : stepId.slice(stepId.indexOf(':') + 1);
