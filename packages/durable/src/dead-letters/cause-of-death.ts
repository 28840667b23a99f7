import { read } from '../../../platform/src/internal.js';
import type { Entry, Resumption } from '../journal/entry.js';
import type { Journal } from '../journal/journal.js';
import { failureIn, hasSucceeded, isStepInDoubt, type StepState } from '../journal/step-state.js';
import type { PlanResult, StepResult } from '../plans/plan.js';
import { CALL_STEP, STEP_PREFIX, stepNameOf, UNDO_PREFIX } from '../steps/step-runner.js';
import type { DeadLetter } from './dead-letter.js';

type Cause = Pick<DeadLetter, 'step' | 'mayHaveHappened' | 'reason'>;

/** Why a job is a dead letter, as its journal tells it. */
export function causeOfDeath(journal: Journal): Cause {
  const { death, steps, workerDeaths } = journal;
  const stepId = stepToCheck(journal);
  const [state, step] = [steps.get(stepId), stepNameOf(stepId)];
  if (death?.unrunnable) return { step, mayHaveHappened: mayHaveEffects(journal), reason: death.unrunnable };
  if (death?.result !== undefined && step !== undefined) {
    return stepId.startsWith(UNDO_PREFIX)
      ? { step, mayHaveHappened: mayHaveRun(state), reason: 'not-undone' }
      : { step, mayHaveHappened: true, reason: 'in-doubt' };
  }

  const facts = { step, mayHaveHappened: !death || mayHaveRun(state) };
  const failed = failureIn(state);
  if (failed) return { ...facts, reason: failed.gaveUp ?? (failed.isInDoubt ? 'in-doubt' : 'permanent') };
  if (workerDeaths > 1) return { ...facts, reason: 'worker-deaths' };
  return { ...facts, reason: facts.mayHaveHappened ? 'in-doubt' : 'not-runnable' };
}

/** The journal entry for a person's replay, which ends the doubt only about the step that the dead letter names. */
export function replayEntry(journal: Journal): Entry | undefined {
  if (!journal.isDead) return undefined;
  if (journal.death!.unrunnable) return { type: 'revived', at: Date.now(), byPerson: true };
  return { type: 'replayed', ...resumptionOf(journal) };
}

/** The entry that says that the dead letter's step did happen, or `undefined` if that step is not in doubt. */
export function resolveEntry(journal: Journal, result: unknown, by: string): Entry | undefined {
  if (!journal.death || journal.death.unrunnable || !causeOfDeath(journal).mayHaveHappened) return undefined;
  return { type: 'resolved', unit: stepToCheck(journal), result, by, ...resumptionOf(journal) };
}

function resumptionOf(journal: Journal): Resumption {
  const { death, steps } = journal;
  const checked = stepToCheck(journal);
  const others = [...steps].flatMap(([stepId, state]) =>
    stepId !== checked && isStepInDoubt(state) ? stepId : [],
  );
  return { death: death!.index, unchecked: { units: others, at: Date.now() } };
}

function stepToCheck({ death, steps }: Journal): string {
  if (death?.unit !== undefined) return death.unit;
  const results = Object.entries((read(death?.result, 'steps') ?? {}) as PlanResult['steps']);
  const stepThatIs = (wanted: StepResult['status']): string | undefined =>
    results.find(([, { status }]) => status === wanted)?.[0];
  const [unknown, notUndone] = [stepThatIs('unknown'), stepThatIs('compensation-failed')];
  if (unknown !== undefined) return STEP_PREFIX + unknown;
  if (notUndone !== undefined) return UNDO_PREFIX + notUndone;
  const all = [...steps];
  const found = all.find(([, { openRun }]) => openRun) ?? all.find(([, state]) => isStepInDoubt(state));
  return found?.[0] ?? CALL_STEP;
}

function mayHaveRun(state: StepState | undefined): boolean {
  return state !== undefined && (isStepInDoubt(state) || failureIn(state)?.failure.delivery === 'unknown');
}

/** Some step has happened, or may have, and has not been undone. */
function mayHaveEffects({ steps }: Journal): boolean {
  return [...steps].some(
    ([stepId, state]) =>
      (hasSucceeded(state) || isStepInDoubt(state)) &&
      !hasSucceeded(steps.get(`${UNDO_PREFIX}${stepNameOf(stepId)}`)),
  );
}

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
