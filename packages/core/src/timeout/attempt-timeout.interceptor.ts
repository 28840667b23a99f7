import type { TimeLimit } from '../call/attempt.js';
import type { Call } from '../call/call.js';
import type { Interceptor, Next } from '../call/interceptor.js';
import { TimeoutException } from '../exceptions/system.exception.js';

const HOW_TO_CHANGE =
  ", the default limit; change it with @Timeout('2m') or the timeout option, or lift it with false";

/** Fails an attempt that runs too long, whether or not the method heeds its signal. */
export class AttemptTimeoutInterceptor implements Interceptor, TimeLimit {
  constructor(
    private readonly policy: string,
    readonly timeoutMs: number,
    private readonly isDefault: boolean,
  ) {}

  intercept(call: Call, next: Next): Promise<unknown> {
    call.attempt.timeLimit = this;
    return next(call);
  }

  expire(call: Call): void {
    const { timeoutMs } = this;
    const message = `${call.operation.name} did not finish within ${timeoutMs} ms${this.isDefault ? HOW_TO_CHANGE : ''}`;
    call.emit({ type: 'timeout', scope: 'attempt', timeoutMs }, this.policy);
    call.attempt.abort(new TimeoutException('TIMEOUT', message));
  }
}
