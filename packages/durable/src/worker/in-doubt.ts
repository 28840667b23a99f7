import { SystemException, TimeoutException } from '../../../errors/src/index.js';
import type { StepState } from '../journal/step-state.js';
import { reviveFailure } from '../journal/stored-failure.js';
import { finalFailure, type Task, type TaskFailure } from '../steps/task.js';

export const inDoubt = (error: unknown): TaskFailure =>
  finalFailure({ error, kind: 'system', delivery: 'unknown', isInDoubt: true });

export function stillRunning({ name }: Task): TimeoutException {
  return new TimeoutException(
    'TIMEOUT',
    `${name} could not start, since an earlier run of its work has not ended`,
  );
}

/** How a step ends if it is not tried again. */
export function latestFailure(task: Task, { openRun, postponed, wasInDoubt }: StepState): TaskFailure {
  if (!openRun && postponed) return { ...inDoubt(reviveFailure(postponed.failure)), isInDoubt: wasInDoubt };
  return { ...inDoubt(workerLost(task)), isInDoubt: openRun !== undefined || wasInDoubt };
}

function workerLost({ name }: Task): SystemException {
  return new SystemException(
    'WORKER_LOST',
    `The worker died while it ran ${name}, which may have been done`,
    { delivery: 'unknown' },
  );
}
