import type { Call } from '../call/call.js';
import type { Interceptor, Next } from '../call/interceptor.js';
import { TimeoutException } from '../exceptions/system.exception.js';
import { startTimer } from '../time/clock.js';

/** Fails a call whose attempts, waits and queues take too long together. */
export class TotalTimeoutInterceptor implements Interceptor {
  constructor(
    private readonly policy: string,
    private readonly timeoutMs: number,
  ) {}

  intercept(call: Call, next: Next): Promise<unknown> {
    call.expiresAt = call.startedAt + this.timeoutMs;
    const cancel = startTimer(this.timeoutMs, () => this.expire(call));
    // `finally` would make three promises.
    return next(call).then(
      (value) => {
        cancel();
        return value;
      },
      (error: unknown) => {
        cancel();
        throw error;
      },
    );
  }

  private expire(call: Call): void {
    const { timeoutMs } = this;
    const message = `${call.operation.name} did not finish within its total of ${timeoutMs} ms`;
    const delivery = call.attempt.running ? 'unknown' : call.delivery;
    call.emit({ type: 'timeout', scope: 'total', timeoutMs }, this.policy);
    call.abort(new TimeoutException('TIMEOUT', message, { delivery }), 'timeout');
  }
}
