import { BulkheadFullException } from '../../../../errors/src/index.js';
import { startTimer } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import { type KeyFunction, keyOf } from '../../call/key-of.js';
import type { Pending } from '../../call/outcome.js';
import { waitFor } from '../../call/waiting.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import type { PoolGroup } from './pool-group.js';
import type { Permit, Pool } from './pool.js';

/** Caps the attempts that run at once. A permit is released when the method really ends. */
export class BulkheadInterceptor implements Interceptor {
  constructor(
    private readonly pools: PoolGroup,
    private readonly key: KeyFunction | undefined,
  ) {}

  intercept(attempt: Attempt, next: Next): Pending {
    let pool: Pool;
    try {
      pool = this.pools.pool(this.key && keyOf(attempt.call, this.key));
    } catch (fault) {
      return Promise.reject(fault);
    }

    // A caller that waits for its nested call would otherwise starve it.
    const callersPermit = attempt.call.root.parent?.findNote<Permit>(pool);
    const permit = callersPermit?.lend() ?? pool.tryAcquire();
    if (permit) return this.run(attempt, next, permit);
    if (!pool.canQueue || attempt.isOptional) return this.refuse(attempt, 'is full');
    return this.queue(attempt, next, pool, callersPermit);
  }

  private run(attempt: Attempt, next: Next, permit: Permit): Pending {
    attempt.leaveNote(permit.pool, permit);
    attempt.observe(permit);
    return next(attempt);
  }

  private async queue(
    attempt: Attempt,
    next: Next,
    pool: Pool,
    callersPermit: Permit | undefined,
  ): Promise<unknown> {
    const { maxWait } = this.pools.settings;
    const permit = await waitFor<Permit | undefined>(attempt, (done) => [
      pool.enqueue(done),
      callersPermit?.enqueue(done),
      startTimer(maxWait, () => done(undefined)),
    ]);
    if (!permit) return this.refuse(attempt, `had no free slot within ${maxWait} ms`);
    return this.run(attempt, next, permit);
  }

  private refuse({ call }: Attempt, problem: string): Promise<never> {
    const { name } = this.pools;
    return call.refuse(
      name,
      'bulkhead-full',
      () => new BulkheadFullException('SERVICE_BUSY', `The bulkhead "${name}" ${problem}`),
    );
  }
}
