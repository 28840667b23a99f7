import type { LimitDecision } from '../../fleet/store.js';
import { type Allowance, type Demand, refusedFor } from './allowance.js';

/** Refills add up in fractions, which can fall a hair short of a whole token. */
const ROUNDING = 1e-9;

/** Refills evenly, up to `burst`. */
export class TokenBucket implements Allowance {
  idleAt = 0;
  private tokens = Infinity;
  private countedAt = 0;

  take(at: number, { rate: { limit, per, burst }, cost }: Demand, ahead: number): LimitDecision {
    const msPerToken = per / limit;
    this.tokens = Math.min(burst, this.tokens + (at - this.countedAt) / msPerToken);
    this.countedAt = at;
    const missing = ahead + cost - ROUNDING - this.tokens;
    if (missing > 0) return refusedFor(missing * msPerToken);

    this.tokens -= cost;
    this.idleAt = at + (burst - this.tokens) * msPerToken;
    const remaining = Math.max(0, Math.floor(this.tokens + ROUNDING));
    return {
      granted: true,
      waitMs: 0,
      remaining,
      resetMs: (remaining + 1 - ROUNDING - this.tokens) * msPerToken,
      giveBack: () => (this.tokens += cost),
    };
  }
}
