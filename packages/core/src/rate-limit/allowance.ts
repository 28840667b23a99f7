/** A limit's answer to one call. */
export interface Ruling {
  readonly granted: boolean;
  /** The wait before the call may start; if refused, before one could. */
  readonly waitMs: number;
  /** How many more could start now. */
  readonly remaining: number;
  /** The time until that number next grows. */
  readonly resetMs: number;
  /** Returns the place of a call that did not run after all. */
  giveBack(): void;
}

/** What one key has used of one limit. It knows nothing of calls. */
export interface Allowance {
  /** Books the earliest start, unless that is more than `maxWaitMs` away. */
  take(at: number, maxWaitMs: number): Ruling;
  /** When it is as good as new, and may be forgotten. */
  readonly idleAt: number;
}

export const NOTHING_TO_GIVE_BACK = (): void => undefined;

export function refusedFor(waitMs: number): Ruling {
  return { granted: false, waitMs, remaining: 0, resetMs: waitMs, giveBack: NOTHING_TO_GIVE_BACK };
}
