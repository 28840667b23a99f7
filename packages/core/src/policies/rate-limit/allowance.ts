import type { LimitDecision } from '../../fleet/store.js';

/** What one key has used of one limit. It knows nothing of calls. */
export interface Allowance {
  /** Books the earliest start, unless that is more than `maxWaitMs` away. */
  take(at: number, maxWaitMs: number): LimitDecision;
  /** When it is as good as new, and may be forgotten. */
  readonly idleAt: number;
}

export const NOTHING_TO_GIVE_BACK = (): void => undefined;

export function refusedFor(waitMs: number): LimitDecision {
  return { granted: false, waitMs, remaining: 0, resetMs: waitMs, giveBack: NOTHING_TO_GIVE_BACK };
}
