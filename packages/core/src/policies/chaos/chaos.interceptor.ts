import type { Attempt } from '../../call/attempt.js';
import type { Pending } from '../../call/outcome.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import type { Chaos } from './chaos.js';

/** Puts a fault before the method, where it counts as the method's own. */
export class ChaosInterceptor implements Interceptor {
  constructor(
    private readonly chaos: Chaos,
    private readonly names: readonly string[],
  ) {}

  intercept(attempt: Attempt, next: Next): Pending {
    const fault = this.chaos.faultFor(this.names);
    const { work } = attempt;
    if (fault) {
      attempt.work = {
        self: work.self,
        args: work.args,
        run: (running) => fault.inject(running).then(() => work.run(running)),
      };
    }
    return next(attempt);
  }
}
