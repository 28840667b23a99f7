import type { Journal } from '../journal/journal.js';
import { hasSucceeded, isStepInDoubt, type StepState } from '../journal/step-state.js';
import type { PlanResult, StepResult } from '../plans/plan.js';
import { STEP_PREFIX, stepNameOf, UNDO_PREFIX } from '../steps/step-runner.js';

/** What became of each step that has begun, for a plan whose code is not here to say. */
export function interruptedResult({ steps }: Journal): PlanResult {
  const results = [...steps]
    .filter(([stepId]) => stepId.startsWith(STEP_PREFIX))
    .map(([stepId, state]) => {
      const step = stepNameOf(stepId)!;
      return [step, stepResultOf(state, steps.get(UNDO_PREFIX + step))] as const;
    });
  return { status: 'unresolved', steps: Object.fromEntries(results) };
}

function stepResultOf(state: StepState, undoing: StepState | undefined): StepResult {
  if (hasSucceeded(undoing)) return { status: 'compensated' };
  if (undoing?.ended) return { status: 'compensation-failed' };
  if (isStepInDoubt(state) || (undoing && isStepInDoubt(undoing))) return { status: 'unknown' };
  const ending = state.ended?.ending;
  if (!ending) return { status: 'skipped' };
  return 'failure' in ending ? { status: 'failed' } : { status: 'succeeded', result: ending.result };
}
