import { read } from '../../core/src/internal.js';
import type { DeadLetter } from '../../nest/src/index.js';
import type { PlanResult } from '../../tools/src/index.js';
import { CALL_UNIT, stepOf, UNDO_PREFIX } from '../../tools/src/internal.js';
import type { Journal } from './journal.js';

type Cause = Pick<DeadLetter, 'step' | 'mayHaveHappened' | 'reason'>;

/** Read from the journal, so that it is also known of a dead letter that an earlier release stored. */
export function causeOfDeath({ death, units, workerDeaths }: Journal): Cause {
  const steps = Object.entries((read(death?.result, 'steps') ?? {}) as PlanResult['steps']);
  const [step, { status = undefined } = {}] =
    steps.find(([, each]) => each.status === 'compensation-failed') ??
    steps.find(([, each]) => each.status === 'unknown') ??
    [];
  if (status === 'unknown') return { step, mayHaveHappened: true, reason: 'in-doubt' };

  const [unit, state] =
    step === undefined
      ? ([...units].find(([, each]) => each.openRun) ?? [CALL_UNIT, units.get(CALL_UNIT)])
      : [UNDO_PREFIX + step, units.get(UNDO_PREFIX + step)];
  const ending = state?.ended?.ending;
  const failed = ending && 'failure' in ending ? ending : undefined;
  const mayHaveHappened = failed
    ? failed.isInDoubt || failed.failure.delivery === 'unknown'
    : !death || state?.openRun !== undefined || state?.wasInDoubt === true;
  const reasonOf = (): Cause['reason'] => {
    if (status) return 'not-undone';
    if (failed) return failed.gaveUp ?? (failed.isInDoubt ? 'in-doubt' : 'permanent');
    if (workerDeaths > 1) return 'worker-deaths';
    return mayHaveHappened ? 'in-doubt' : 'not-runnable';
  };
  return { step: stepOf(unit), mayHaveHappened, reason: reasonOf() };
}
