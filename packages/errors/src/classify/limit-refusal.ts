import { read } from '../../../platform/src/internal.js';
import { causeChain } from '../verdict/thrown-value.js';

/** What a rate limit knew when it refused a call. A queue paces its jobs by this. */
export interface LimitRefusal {
  /** The same for all calls that share the allowance. */
  readonly allowance: string;
  /** Until the allowance has room for this call. */
  readonly waitMs: number;
  /** The time between two calls of this cost, at the limit's rate. */
  readonly intervalMs: number;
}

const LIMIT_REFUSAL = Symbol.for('nestjs-breakwater.limit-refusal');

export function withLimitRefusal<Refusal extends Error>(error: Refusal, facts: LimitRefusal): Refusal {
  return Object.defineProperty(error, LIMIT_REFUSAL, { value: facts });
}

export function limitRefusalOf(error: unknown): LimitRefusal | undefined {
  return causeChain(error)
    .map((link) => read(link, LIMIT_REFUSAL) as LimitRefusal | undefined)
    .find((facts) => facts !== undefined);
}
