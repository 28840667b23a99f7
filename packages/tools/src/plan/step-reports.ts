import { currentRequestId } from '../../../core/src/index.js';
import type { AppEvent, Runtime } from '../../../core/src/internal.js';
import type { FailureReporter } from '../../../nest/src/internal.js';
import type { PlanResult, StepResult } from '../task/plan.js';
import { STEP_PREFIX, type TaskFailure, UNDO_PREFIX } from '../task/task.js';
import type { CheckedStep } from './check-plan.js';
import type { StepListener } from './plan-scheduler.js';

export interface PlanHost {
  readonly runtime: Runtime;
  readonly reporter: FailureReporter;
}

/** A step or compensation that a person has to look at. */
export interface LooseEnd {
  readonly unit: string;
  readonly label: string;
  readonly error: unknown;
}

/** Emits an event for each change of a step, and alerts on the failures that `needsAlert` picks. */
export function stepReporter(
  plan: string,
  { runtime, reporter }: PlanHost,
  needsAlert: (failure: TaskFailure, step: CheckedStep) => boolean,
): StepListener {
  return (step, status, ending) => {
    runtime.events.emit<AppEvent>({
      type: 'step',
      step: step.name,
      status,
      policy: step.tool.name,
      operation: plan,
      requestId: currentRequestId(),
    });
    // A loose end is reported when the plan is over.
    if (ending?.ok === false && !isLooseEnd(status, step) && needsAlert(ending, step))
      reporter.alert(ending.error, `Step ${step.name}`);
  };
}

function isLooseEnd(status: StepResult['status'] | 'running', { optional }: CheckedStep): boolean {
  return status === 'compensation-failed' || (status === 'unknown' && !optional);
}

export function looseEndsOf(steps: readonly CheckedStep[], result: PlanResult): LooseEnd[] {
  return steps.flatMap((step) => {
    const { name } = step;
    const { status, error, compensationError } = result.steps[name]!;
    if (!isLooseEnd(status, step)) return [];
    return status === 'unknown'
      ? { unit: STEP_PREFIX + name, label: `Step ${name}, which leaves its plan unresolved,`, error }
      : { unit: UNDO_PREFIX + name, label: `The compensation of step ${name}`, error: compensationError };
  });
}
