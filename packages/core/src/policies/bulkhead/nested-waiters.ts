import { processWide } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import { Call } from '../../call/call.js';
import type { Permit, Pool } from './pool.js';

/** The permit that an enclosing call holds in the pool. A shared run has no caller, so its starter's is asked. */
export function callersPermitIn(pool: Pool, { call, ledger }: Attempt): Permit | undefined {
  const starter = ledger.outermost.parent?.owner;
  return (
    call.root.parent?.findNote<Permit>(pool) ??
    (starter instanceof Call ? starter.root.parent?.findNote<Permit>(pool) : undefined)
  );
}

/** The waiting calls whose callers may hold a slot of another pool. The pools' queues bound it. */
class NestedWaiters {
  private readonly byPool = new Map<Pool, Set<Attempt>>();

  /** Returns the function that removes the waiter. */
  add(attempt: Attempt, pool: Pool): (() => void) | undefined {
    if (!attempt.call.root.parent && !attempt.ledger.outermost.parent) return undefined;
    const waiters = this.byPool.get(pool) ?? new Set();
    this.byPool.set(pool, waiters.add(attempt));
    return () => {
      if (waiters.delete(attempt) && waiters.size === 0) this.byPool.delete(pool);
    };
  }

  /** Whether holders of the wanted pool wait, directly or not, for a pool in which the attempt's callers hold a slot. */
  wouldDeadlock(attempt: Attempt, wanted: Pool): boolean {
    const others = [...this.byPool].filter(([pool]) => pool !== wanted);
    if (!others.some(([pool]) => callersPermitIn(pool, attempt))) return false;
    const awaited = new Set([wanted]);
    for (const held of awaited) {
      for (const [pool, waiters] of others) {
        if (awaited.has(pool) || ![...waiters].some((waiter) => callersPermitIn(held, waiter))) continue;
        if (callersPermitIn(pool, attempt)) return true;
        awaited.add(pool);
      }
    }
    return false;
  }
}

/** One for the process, since each `createPolicy` has a runtime of its own, and their calls nest too. */
export const nestedWaiters = processWide('nested-waiters', () => new NestedWaiters());
