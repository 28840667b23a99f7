import { BulkheadFullException } from '../../errors/exceptions/refusal.exception.js';
import type { Attempt } from '../../pipeline/attempt.js';
import type { Interceptor, Next } from '../../pipeline/interceptor.js';
import { waitFor } from '../../pipeline/waiting.js';
import { startTimer } from '../../time/clock.js';
import type { Permit, Pool } from './pool.js';

/** Caps the attempts that run at once. A permit is released when the method really ends. */
export class BulkheadInterceptor implements Interceptor {
  constructor(private readonly pool: Pool) {}

  intercept(attempt: Attempt, next: Next): Promise<unknown> {
    const { pool } = this;
    // A caller that waits for its nested call would otherwise starve it.
    const callersPermit = attempt.call.root.parent?.findNote<Permit>(pool);
    const permit = callersPermit?.lend() ?? pool.tryAcquire();
    if (permit) return this.run(attempt, next, permit);
    return pool.canQueue ? this.queue(attempt, next, callersPermit) : this.refuse(attempt, 'is full');
  }

  private run(attempt: Attempt, next: Next, permit: Permit): Promise<unknown> {
    attempt.leaveNote(this.pool, permit);
    attempt.onEnd(() => permit.release());
    return next(attempt);
  }

  private async queue(attempt: Attempt, next: Next, callersPermit: Permit | undefined): Promise<unknown> {
    const { maxWait } = this.pool.settings;
    const permit = await waitFor<Permit | undefined>(attempt, (done) => [
      this.pool.enqueue(done),
      callersPermit?.enqueue(done),
      startTimer(maxWait, () => done(undefined)),
    ]);
    if (!permit) return this.refuse(attempt, `had no free slot within ${maxWait} ms`);
    return this.run(attempt, next, permit);
  }

  private refuse({ call }: Attempt, problem: string): Promise<never> {
    const { name } = this.pool;
    return call.refuse(
      name,
      'bulkhead-full',
      () => new BulkheadFullException('SERVICE_BUSY', `The bulkhead "${name}" ${problem}`),
    );
  }
}
