import { currentRequestId } from '../../../core/src/index.js';
import { type AppEvent, signalIncident } from '../../../core/src/internal.js';
import type { AppServices } from '../steps/app-services.js';
import { STEP_PREFIX, UNDO_PREFIX } from '../steps/step-runner.js';
import type { TaskFailure } from '../steps/task.js';
import type { PlanStep, StepListener } from './plan-scheduler.js';
import type { PlanResult, StepResult } from './plan.js';

/** A step or compensation that a person has to look at. */
export interface UnresolvedStep {
  readonly stepId: string;
  readonly label: string;
  readonly error: unknown;
}

/** Emits an event for each change of a step, and alerts on the failures that `needsAlert` picks. */
export function stepReporter(
  plan: string,
  { runtime, reporter }: AppServices,
  needsAlert: (failure: TaskFailure, step: PlanStep) => boolean,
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
    if (status === 'compensated') signalIncident(runtime, { type: status, tool: step.tool.name });
    if (status === 'compensation-failed')
      signalIncident(runtime, { type: status, operation: plan, step: step.name });
    // A step that needs a person is reported when the plan is over.
    if (ending?.ok === false && !needsPerson(status, step) && needsAlert(ending, step))
      reporter.alert(ending.error, `Step ${step.name}`);
  };
}

function needsPerson(status: StepResult['status'] | 'running', { optional }: PlanStep): boolean {
  return status === 'compensation-failed' || (status === 'unknown' && !optional);
}

export function unresolvedStepsOf(steps: readonly PlanStep[], result: PlanResult): UnresolvedStep[] {
  return steps.flatMap((step) => {
    const { name } = step;
    const { status, error, compensationError } = result.steps[name]!;
    if (!needsPerson(status, step)) return [];
    return status === 'unknown'
      ? { stepId: STEP_PREFIX + name, label: `Step ${name}, which leaves its plan unresolved,`, error }
      : { stepId: UNDO_PREFIX + name, label: `The compensation of step ${name}`, error: compensationError };
  });
}
