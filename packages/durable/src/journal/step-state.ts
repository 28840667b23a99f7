import { type StoredArgs, type StoredJob, unbox } from '../store/stored-job.js';
import type { EntryOf, StoredEnding } from './entry.js';
import { copyJson } from './storable.js';

/** What the journal says of one step. */
export interface StepState {
  /** `retry.for` counts from here. */
  since: number;
  readonly args: StoredArgs | undefined;
  secret: string | undefined;
  /** The tool that the step began with, if that was recorded. */
  tool?: string | undefined;
  /** The tool that was to undo the step when it began. */
  compensate?: string | undefined;
  /** Whether the code of its latest try was idempotent, if that was recorded. */
  idempotent?: boolean | undefined;
  /** The run that began it and has not reported. Unless that is this one, its worker died. */
  openRun?: string;
  latestRun?: string;
  /** The runs before the latest that never reported. */
  lostRuns: number;
  tries: number;
  /** How often a rate limit has put it off. */
  turns: number;
  postponed?: EntryOf<'postponed'>;
  /** An earlier try may have had its effect. */
  wasInDoubt: boolean;
  callbackDueAt?: number;
  ended?: { readonly ending: StoredEnding; readonly by: string | undefined; readonly order: number };
}

export function failureIn(
  state: StepState | undefined,
): Extract<StoredEnding, { failure: unknown }> | undefined {
  const ending = state?.ended?.ending;
  return ending && 'failure' in ending ? ending : undefined;
}

export function hasSucceeded(state: StepState | undefined): boolean {
  return state?.ended !== undefined && !failureIn(state);
}

/** The step has not succeeded, and may have had its effect. */
export function isStepInDoubt(state: StepState): boolean {
  if (state.ended) return failureIn(state)?.isInDoubt === true;
  return state.openRun !== undefined || state.wasInDoubt || state.callbackDueAt !== undefined;
}

/** A failure says nothing of the tries before it, so it takes on their doubt. */
export function withEarlierDoubt(ending: StoredEnding, { wasInDoubt }: StepState): StoredEnding {
  if (!wasInDoubt || !('failure' in ending)) return ending;
  return { ...ending, failure: { ...ending.failure, delivery: 'unknown' }, isInDoubt: true };
}

/** A person has found that the step had no effect. */
export function clearDoubt(state: StepState): void {
  const failed = failureIn(state);
  if (failed) state.ended = { ...state.ended!, ending: { ...failed, isInDoubt: false } };
  else {
    state.openRun = undefined;
    state.wasInDoubt = false;
  }
}

/** Gives a step in doubt its tries anew, with the same input. Only an idempotent one will use them. */
export function reopen(stepId: string, state: StepState, at: number): void {
  if (!state.ended && state.callbackDueAt !== undefined) return;
  const failure = failureIn(state)?.failure;
  Object.assign(state, {
    since: at,
    tries: 0,
    turns: 0,
    lostRuns: 0,
    wasInDoubt: true,
    postponed: failure && { type: 'postponed', unit: stepId, until: at, failure, isInDoubt: true },
    openRun: undefined,
    callbackDueAt: undefined,
    ended: undefined,
  } satisfies Partial<StepState>);
}

/** A fresh copy of a step's arguments. */
export function argsOf(job: StoredJob, state: StepState): unknown[] {
  return unbox(copyJson(state.args ?? job.args));
}
