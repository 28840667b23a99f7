import type { Call } from '../call/call.js';
import type { Interceptor, Next } from '../call/interceptor.js';
import { BulkheadFullException } from '../exceptions/refusal.exception.js';
import { startTimer } from '../time/clock.js';
import type { Lease, Pool } from './pool.js';

/** Caps the attempts that run at once. The attempt frees its slot when the method really ends. */
export class BulkheadInterceptor implements Interceptor {
  constructor(private readonly pool: Pool) {}

  intercept(call: Call, next: Next): Promise<unknown> {
    const { pool } = this;
    // A caller that waits for its nested call would otherwise starve it.
    const callersLease = call.parent && call.attempt.findCaller(({ lease }) => lease?.pool === pool)?.lease;
    call.attempt.lease = callersLease?.lend() ?? pool.tryAcquire();
    if (call.attempt.lease) return next(call);
    return pool.canQueue ? this.queue(call, next, callersLease) : this.refuse(call, 'is full');
  }

  private async queue(call: Call, next: Next, callersLease: Lease | undefined): Promise<unknown> {
    const { maxWait } = this.pool.settings;
    call.attempt.lease = await call.waitFor<Lease | undefined>((done) => {
      const stops = [
        this.pool.awaitSlot(done),
        callersLease?.awaitReturn(done),
        startTimer(maxWait, () => done(undefined)),
      ];
      return () => stops.forEach((stop) => stop?.());
    });
    return call.attempt.lease ? next(call) : this.refuse(call, `had no free slot within ${maxWait} ms`);
  }

  private refuse(call: Call, problem: string): Promise<never> {
    const { name } = this.pool;
    return call.refuse(
      name,
      'bulkhead-full',
      () => new BulkheadFullException('SERVICE_BUSY', `The bulkhead "${name}" ${problem}`),
    );
  }
}
