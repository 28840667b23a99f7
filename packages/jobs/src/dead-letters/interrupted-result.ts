import type { PlanResult, StepResult } from '../../../tools/src/index.js';
import { STEP_PREFIX, stepOf, UNDO_PREFIX } from '../../../tools/src/internal.js';
import type { Journal } from '../journal/journal.js';
import { hasSucceeded, isInDoubt, type UnitState } from '../journal/unit-state.js';

/** What became of each step that has begun, for a plan whose code is not here to say. */
export function interruptedResult({ units }: Journal): PlanResult {
  const steps = [...units]
    .filter(([unit]) => unit.startsWith(STEP_PREFIX))
    .map(([unit, state]) => {
      const step = stepOf(unit)!;
      return [step, stepResultOf(state, units.get(UNDO_PREFIX + step))] as const;
    });
  return { status: 'unresolved', steps: Object.fromEntries(steps) };
}

function stepResultOf(state: UnitState, undoing: UnitState | undefined): StepResult {
  if (hasSucceeded(undoing)) return { status: 'compensated' };
  if (undoing?.ended) return { status: 'compensation-failed' };
  if (isInDoubt(state) || (undoing && isInDoubt(undoing))) return { status: 'unknown' };
  const ending = state.ended?.ending;
  if (!ending) return { status: 'skipped' };
  return 'failure' in ending ? { status: 'failed' } : { status: 'succeeded', result: ending.result };
}
