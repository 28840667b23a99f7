import type { LimitDecision, Rate } from '../../fleet/store.js';
import { type Allowance, refusedFor } from './allowance.js';

/** Refills add up in fractions, which can fall a hair short of a whole token. */
const ROUNDING = 1e-9;

/** Refills evenly, up to `burst`. Calls that are waiting put it in debt. */
export class TokenBucket implements Allowance {
  private readonly msPerToken: number;
  private tokens: number;
  private countedAt = 0;

  constructor(private readonly rate: Rate) {
    this.msPerToken = rate.per / rate.limit;
    this.tokens = rate.burst;
  }

  get idleAt(): number {
    return this.countedAt + (this.rate.burst - this.tokens) * this.msPerToken;
  }

  take(at: number, maxWaitMs: number): LimitDecision {
    const { msPerToken } = this;
    this.tokens = Math.min(this.rate.burst, this.tokens + (at - this.countedAt) / msPerToken);
    this.countedAt = at;
    const waitMs = Math.max(0, (1 - ROUNDING - this.tokens) * msPerToken);
    if (waitMs > maxWaitMs) return refusedFor(waitMs);

    this.tokens -= 1;
    const remaining = Math.max(0, Math.floor(this.tokens + ROUNDING));
    return {
      granted: true,
      waitMs,
      remaining,
      resetMs: (remaining + 1 - ROUNDING - this.tokens) * msPerToken,
      giveBack: () => this.giveBack(),
    };
  }

  /** With others waiting, a token given back would let a newcomer start together with the last of them. */
  private giveBack(): void {
    if (this.tokens >= -ROUNDING) this.tokens = Math.min(this.rate.burst, this.tokens + 1);
  }
}
