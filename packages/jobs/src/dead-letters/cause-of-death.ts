import type { DeadLetter } from '../dead-letters.js';
import { read } from '../../../platform/src/internal.js';
import type { PlanResult, StepResult } from '../../../tools/src/index.js';
import { CALL_UNIT, STEP_PREFIX, stepOf, UNDO_PREFIX } from '../../../tools/src/internal.js';
import type { Journal } from '../journal/journal.js';
import type { Entry } from '../journal/stored-job.js';
import { failureIn, hasSucceeded, isInDoubt, type UnitState } from '../journal/unit-state.js';

type Cause = Pick<DeadLetter, 'step' | 'mayHaveHappened' | 'reason'>;

/** Read from the journal, so that it is also known of a dead letter that an earlier release stored. */
export function causeOfDeath(journal: Journal): Cause {
  const { death, units, workerDeaths } = journal;
  const unit = unitToCheck(journal);
  const [state, step] = [units.get(unit), stepOf(unit)];
  if (death?.unrunnable) return { step, mayHaveHappened: mayHaveEffects(journal), reason: death.unrunnable };
  if (death?.result !== undefined && step !== undefined) {
    return unit.startsWith(UNDO_PREFIX)
      ? { step, mayHaveHappened: mayHaveRun(state), reason: 'not-undone' }
      : { step, mayHaveHappened: true, reason: 'in-doubt' };
  }

  const facts = { step, mayHaveHappened: !death || mayHaveRun(state) };
  const failed = failureIn(state);
  if (failed) return { ...facts, reason: failed.gaveUp ?? (failed.isInDoubt ? 'in-doubt' : 'permanent') };
  if (workerDeaths > 1) return { ...facts, reason: 'worker-deaths' };
  return { ...facts, reason: facts.mayHaveHappened ? 'in-doubt' : 'not-runnable' };
}

/** The journal entry for a person's replay, which ends the doubt only about the unit that the dead letter names. */
export function replayEntry(journal: Journal): Entry | undefined {
  const { death, units } = journal;
  if (!death || death.isOver) return undefined;
  const at = Date.now();
  if (death.unrunnable) return { type: 'revived', at };
  const checked = unitToCheck(journal);
  const others = [...units].flatMap(([unit, state]) => (unit !== checked && isInDoubt(state) ? unit : []));
  return { type: 'replayed', death: death.index, unchecked: { units: others, at } };
}

function unitToCheck({ death, units }: Journal): string {
  if (death?.unit !== undefined) return death.unit;
  const steps = Object.entries((read(death?.result, 'steps') ?? {}) as PlanResult['steps']);
  const stepThatIs = (wanted: StepResult['status']): string | undefined =>
    steps.find(([, { status }]) => status === wanted)?.[0];
  const [unknown, notUndone] = [stepThatIs('unknown'), stepThatIs('compensation-failed')];
  if (unknown !== undefined) return STEP_PREFIX + unknown;
  if (notUndone !== undefined) return UNDO_PREFIX + notUndone;
  const all = [...units];
  const found = all.find(([, { openRun }]) => openRun) ?? all.find(([, state]) => isInDoubt(state));
  return found?.[0] ?? CALL_UNIT;
}

function mayHaveRun(state: UnitState | undefined): boolean {
  return state !== undefined && (isInDoubt(state) || failureIn(state)?.failure.delivery === 'unknown');
}

/** Some step has happened, or may have, and has not been undone. */
function mayHaveEffects({ units }: Journal): boolean {
  return [...units].some(
    ([unit, state]) =>
      (hasSucceeded(state) || isInDoubt(state)) && !hasSucceeded(units.get(`${UNDO_PREFIX}${stepOf(unit)}`)),
  );
}
