import type { LimitDecision, LimitRequest } from '../../fleet/store.js';

/** What one call asks of a limit. */
export type Demand = Pick<LimitRequest, 'rate' | 'cost'>;

/** What one key has used of one limit. It knows nothing of calls. */
export interface Allowance {
  /** Grants the cost if that leaves room for `ahead`, the cost of the calls that are waiting. */
  take(at: number, demand: Demand, ahead: number): LimitDecision;
  /** When the allowance is full again, and may be forgotten. */
  readonly idleAt: number;
}

export const NOTHING_TO_GIVE_BACK = (): void => undefined;

export function refusedFor(waitMs: number): LimitDecision {
  return { granted: false, waitMs, remaining: 0, resetMs: waitMs, giveBack: NOTHING_TO_GIVE_BACK };
}
