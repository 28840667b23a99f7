// A run always works from the stored form, so that later steps see the same whether or not the worker was restarted.
import { type Ending, finalFailure } from '../steps/task.js';
import { type StoredArgs, type StoredJob, unbox } from '../store/stored-job.js';
import type { StoredEnding } from './entry.js';
import type { StepState } from './step-state.js';
import { reviveFailure } from './stored-failure.js';

/** `liveError` is the original of a stored failure, while this process still has it. */
export function reviveEnding(stored: StoredEnding, liveError: unknown): Ending {
  if (!('failure' in stored))
    return { ok: true, result: structuredClone(stored.result), isResultDropped: stored.isResultDropped };
  const { failure, isInDoubt } = stored;
  const { kind, delivery } = failure;
  return finalFailure({ error: reviveFailure(failure, liveError), kind, delivery, isInDoubt });
}

/** A fresh copy of a step's arguments. */
export function argsOf(job: StoredJob, state: StepState): unknown[] {
  return unbox(JSON.parse(JSON.stringify(state.args ?? job.args)) as StoredArgs);
}
