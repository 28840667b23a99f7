import type { EntryOf, StoredArgs, StoredEnding } from './stored-job.js';

/** What the journal says of one unit. */
export interface UnitState {
  /** `retry.for` counts from here. */
  since: number;
  readonly args: StoredArgs | undefined;
  secret: string | undefined;
  /** Unknown if only a release that did not record it has run the unit. */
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
  postponed?: EntryOf<'postponed'>;
  /** An earlier try may have had its effect. */
  wasInDoubt: boolean;
  callbackDueAt?: number;
  ended?: { readonly ending: StoredEnding; readonly by: string | undefined; readonly order: number };
}

export function failureIn(
  state: UnitState | undefined,
): Extract<StoredEnding, { failure: unknown }> | undefined {
  const ending = state?.ended?.ending;
  return ending && 'failure' in ending ? ending : undefined;
}

export function hasSucceeded(state: UnitState | undefined): boolean {
  return state?.ended !== undefined && !failureIn(state);
}

/** The unit has not succeeded, and may have had its effect. */
export function isInDoubt(state: UnitState): boolean {
  if (state.ended) return failureIn(state)?.isInDoubt === true;
  return state.openRun !== undefined || state.wasInDoubt || state.callbackDueAt !== undefined;
}

/** A failure says nothing of the tries before it, so it takes on their doubt. */
export function withEarlierDoubt(ending: StoredEnding, { wasInDoubt }: UnitState): StoredEnding {
  if (!wasInDoubt || !('failure' in ending)) return ending;
  return { ...ending, failure: { ...ending.failure, delivery: 'unknown' }, isInDoubt: true };
}

/** A person has found that the unit had no effect. */
export function clearDoubt(state: UnitState): void {
  const failed = failureIn(state);
  if (failed) state.ended = { ...state.ended!, ending: { ...failed, isInDoubt: false } };
  else {
    state.openRun = undefined;
    state.wasInDoubt = false;
  }
}

/** Gives a unit in doubt its tries anew, with the same input. Only an idempotent one will use them. */
export function reopen(unit: string, state: UnitState, at: number): void {
  if (!state.ended && state.callbackDueAt !== undefined) return;
  const failure = failureIn(state)?.failure;
  Object.assign(state, {
    since: at,
    tries: 0,
    lostRuns: 0,
    wasInDoubt: true,
    postponed: failure && { type: 'postponed', unit, until: at, failure, isInDoubt: true },
    openRun: undefined,
    callbackDueAt: undefined,
    ended: undefined,
  } satisfies Partial<UnitState>);
}
