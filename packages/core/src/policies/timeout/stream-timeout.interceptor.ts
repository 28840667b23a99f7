import { TimeoutException } from '../../../../errors/src/index.js';
import { startTimer } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import type { Pending } from '../../call/outcome.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import { observeStream } from '../../streams/stream.js';
import type { TimeoutEvent } from './timeout.interceptor.js';
import type { TimeLimits } from './timeout.options.js';

/** Fails a stream that stalls after its first value, or that lasts too long. */
export class StreamTimeoutInterceptor implements Interceptor {
  constructor(private readonly limits: TimeLimits) {}

  intercept(attempt: Attempt, next: Next): Pending {
    if (!attempt.call.work.isStream) return next(attempt);
    const { idle, stream } = this.limits;
    const limited = attempt.fork();
    let stopIdle: (() => void) | undefined;
    const onValue = (): void => stopIdle?.();
    const onWait = (): void => {
      onValue();
      if (limited.isRunning) stopIdle = startTimer(idle, () => this.expire(limited, 'idle'));
    };

    if (idle < Infinity) observeStream(limited, { onWait, onValue });
    if (stream < Infinity) {
      limited.limit(stream);
      limited.remind(stream, () => this.expire(limited, 'stream'));
    }
    limited.observe({
      onEnd() {
        onValue();
        limited.settle();
      },
    });
    // The first value settles the attempt that runs the method, and must not end this one's limit.
    return next(limited.fork()).catch((error: unknown) => {
      limited.settle();
      throw error;
    });
  }

  private expire(attempt: Attempt, scope: 'idle' | 'stream'): void {
    const { label, [scope]: timeoutMs } = this.limits;
    const problem =
      scope === 'idle' ? `gave no value for ${timeoutMs} ms` : `did not end within ${timeoutMs} ms`;
    const reason = new TimeoutException('TIMEOUT', `The stream of ${attempt.call.operation.name} ${problem}`);
    attempt.call.emit<TimeoutEvent>({ type: 'timeout', scope, timeoutMs }, label);
    attempt.abort({ reason, cause: 'timeout', isInherited: false });
  }
}
