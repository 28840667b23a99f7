import { read } from '../../../errors/src/internal.js';
import type { DeadLetter } from '../../../nest/src/index.js';
import type { PlanResult, StepResult } from '../../../tools/src/index.js';
import { CALL_UNIT, stepOf, UNDO_PREFIX } from '../../../tools/src/internal.js';
import type { Journal, UnitState } from '../journal/journal.js';
import type { StoredEnding } from '../journal/stored-job.js';

type Cause = Pick<DeadLetter, 'step' | 'mayHaveHappened' | 'reason'>;

/** Read from the journal, so that it is also known of a dead letter that an earlier release stored. */
export function causeOfDeath({ death, units, workerDeaths }: Journal): Cause {
  const steps = Object.entries((read(death?.result, 'steps') ?? {}) as PlanResult['steps']);
  const stepThatIs = (wanted: StepResult['status']): string | undefined =>
    steps.find(([, { status }]) => status === wanted)?.[0];
  const [unknown, notUndone] = [stepThatIs('unknown'), stepThatIs('compensation-failed')];
  if (unknown !== undefined) return { step: unknown, mayHaveHappened: true, reason: 'in-doubt' };
  if (notUndone !== undefined)
    return {
      step: notUndone,
      mayHaveHappened: mayHaveRun(units.get(UNDO_PREFIX + notUndone)),
      reason: 'not-undone',
    };

  const [unit] = [...units].find(([, { openRun }]) => openRun) ?? [CALL_UNIT];
  const state = units.get(unit);
  const facts = { step: stepOf(unit), mayHaveHappened: !death || mayHaveRun(state) };
  const failed = failureIn(state);
  if (failed) return { ...facts, reason: failed.gaveUp ?? (failed.isInDoubt ? 'in-doubt' : 'permanent') };
  if (workerDeaths > 1) return { ...facts, reason: 'worker-deaths' };
  return { ...facts, reason: facts.mayHaveHappened ? 'in-doubt' : 'not-runnable' };
}

function failureIn(state: UnitState | undefined): Extract<StoredEnding, { failure: unknown }> | undefined {
  const ending = state?.ended?.ending;
  return ending && 'failure' in ending ? ending : undefined;
}

function mayHaveRun(state: UnitState | undefined): boolean {
  const failed = failureIn(state);
  if (failed) return failed.isInDoubt || failed.failure.delivery === 'unknown';
  return (
    state !== undefined &&
    (state.openRun !== undefined || state.wasInDoubt || state.callbackDueAt !== undefined)
  );
}
