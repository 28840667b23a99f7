import { BulkheadFullException } from '../../../../errors/src/index.js';
import type { FullVerdict } from '../../../../errors/src/internal.js';
import { now, startTimer } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import { DelayedCalls, wouldLoseEvent } from '../../call/delayed-calls.js';
import { type KeyFunction, keyOf } from '../../call/key-of.js';
import type { Pending } from '../../call/outcome.js';
import { waitFor } from '../../call/waiting.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import { callersPermitIn, nestedWaiters } from './nested-waiters.js';
import type { PoolGroup } from './pool-group.js';
import type { Permit, Pool } from './pool.js';

/** How long a call may wait in a default queue that keeps moving. */
const LONGEST_DEFAULT_WAIT_MS = 300_000;

/** What decides, beside the pool's settings, whether one method's calls wait for a slot. */
interface WaitingRules {
  /** The user has said how calls may wait, which then holds for events, and in spite of a fallback. */
  readonly isQueueChosen: boolean;
  readonly hasFallback: boolean;
}

/** Caps the attempts that run at once. A permit is released when the method really ends. */
export class BulkheadInterceptor implements Interceptor {
  constructor(
    private readonly pools: PoolGroup,
    private readonly key: KeyFunction | undefined,
    private readonly rules: WaitingRules,
  ) {}

  intercept(attempt: Attempt, next: Next): Pending {
    let pool: Pool;
    try {
      pool = this.pools.pool(this.key && keyOf(attempt.call, this.key));
    } catch (fault) {
      return Promise.reject(fault);
    }

    // A caller that waits for its nested call would otherwise starve it.
    const permit = callersPermitIn(pool, attempt)?.lend() ?? pool.tryAcquire();
    return permit ? this.run(attempt, next, permit) : this.whenFull(attempt, next, pool);
  }

  private whenFull(attempt: Attempt, next: Next, pool: Pool): Pending {
    if (attempt.isOptional) return this.refuse(attempt, 'is full');
    const { isQueueChosen, hasFallback } = this.rules;
    const { isDefault } = this.pools.settings;
    const prefersFallback = isDefault && hasFallback && !isQueueChosen;
    if (isDefault && !prefersFallback && cannotWait(attempt, pool)) return next(attempt);
    if (!isQueueChosen && wouldLoseEvent(attempt, () => this.refusal('is full')))
      return this.delay(attempt, next, pool);
    if (prefersFallback || !pool.canQueue) return this.refuse(attempt, 'is full');
    return this.queue(attempt, next, pool);
  }

  private run(attempt: Attempt, next: Next, permit: Permit): Pending {
    attempt.leaveNote(permit.pool, permit);
    attempt.observe(permit);
    return permit.limit ? runMeasured(attempt, next, permit) : next(attempt);
  }

  private async queue(attempt: Attempt, next: Next, pool: Pool): Promise<unknown> {
    const { maxWait, isDefault } = this.pools.settings;
    const longestMs = isDefault && !this.rules.isQueueChosen ? LONGEST_DEFAULT_WAIT_MS : maxWait;
    let waitedMs = 0;
    const permit = await waitForPermit(attempt, pool, (giveUp) => {
      const waitOnce = (): (() => void) => {
        const { served } = pool;
        return startTimer(maxWait, () => {
          waitedMs += maxWait;
          if (pool.served === served || waitedMs >= longestMs) giveUp();
          else stopTimer = waitOnce();
        });
      };
      let stopTimer = waitOnce();
      return [() => stopTimer()];
    });
    if (!permit) return this.refuse(attempt, `had no free slot within ${waitedMs} ms`);
    return this.run(attempt, next, permit);
  }

  private delay(attempt: Attempt, next: Next, pool: Pool): Promise<unknown> {
    const delayed = attempt.call.operation.runtime.stateOf(DelayedCalls);
    return delayed.run(attempt, async (maxWaitMs) => {
      if (maxWaitMs === 0) return next(attempt);
      const permit = await waitForPermit(attempt, pool, (giveUp) => [
        startTimer(maxWaitMs, giveUp),
        delayed.waitIsOver.watch(giveUp),
      ]);
      return permit ? this.run(attempt, next, permit) : next(attempt);
    });
  }

  private refuse({ call }: Attempt, problem: string): Promise<never> {
    return call.refuse(this.pools.name, 'bulkhead-full', () => this.refusal(problem));
  }

  private refusal(problem: string): BulkheadFullException {
    return new BulkheadFullException('SERVICE_BUSY', `The bulkhead "${this.pools.name}" ${problem}`);
  }
}

/** Tells an adaptive limit how the attempt went. */
async function runMeasured(attempt: Attempt, next: Next, { limit, pool }: Permit): Promise<unknown> {
  const { call } = attempt;
  const timeoutMs = Math.min(call.operation.timeLimitMs, attempt.deadline - now());
  let verdict: FullVerdict | undefined;
  try {
    return await next(attempt);
  } catch (error) {
    verdict = call.classify(error);
    throw error;
  } finally {
    const timedOut = verdict?.category === 'timeout';
    // A refused connection would pass for a very quick response.
    const hasRun = attempt.startedAt !== undefined && (timedOut || verdict?.delivery !== 'not-sent');
    limit!.noteEnd(hasRun ? { durationMs: attempt.elapsedMs, timeoutMs, timedOut } : undefined);
    pool.semaphore.admitWaiters();
  }
}

/** Whether the call's callers hold a connection, locks or a slot, which the calls ahead of it may need. */
function cannotWait(attempt: Attempt, pool: Pool): boolean {
  return attempt.call.callersTransactions.isOpen || nestedWaiters.wouldDeadlock(attempt, pool);
}

/** Resolves to `undefined` if `limitWait` gives up first. That function returns what to stop afterwards. */
function waitForPermit(
  attempt: Attempt,
  pool: Pool,
  limitWait: (giveUp: () => void) => readonly (() => void)[],
): Promise<Permit | undefined> {
  return waitFor<Permit | undefined>(attempt, (done) => [
    pool.enqueue(done),
    callersPermitIn(pool, attempt)?.enqueue(done),
    nestedWaiters.add(attempt, pool),
    ...limitWait(() => done(undefined)),
  ]);
}
