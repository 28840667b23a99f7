import { TimeoutException } from '../../../../errors/src/index.js';
import { formatDuration } from '../../../../platform/src/internal.js';
import type { Reminder } from '../../call/attempt-observer.js';
import type { Attempt } from '../../call/attempt.js';
import type { Pending } from '../../call/outcome.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import { DEFAULT_QUEUED_TIMEOUT_MS, type TimeLimits } from './timeout.options.js';

export interface TimeoutEvent {
  readonly type: 'timeout';
  readonly scope: 'attempt' | 'total' | 'idle' | 'stream';
  readonly timeoutMs: number;
}

const HOW_TO_CHANGE =
  ", the default limit; change it with @Timeout('2m') or the timeout option, or lift it with false";

/** Fails an attempt that runs too long, whether or not the method heeds its signal. */
export class AttemptTimeoutInterceptor implements Interceptor {
  private readonly warning: Reminder;
  private readonly expiry: Reminder;
  private readonly queuedExpiry: Reminder;

  constructor(private readonly limits: TimeLimits) {
    this.warning = { afterMs: limits.attempt, onDue: (attempt) => this.warn(attempt) };
    this.expiry = this.expiryAfter(limits.attempt);
    this.queuedExpiry = limits.isDefault ? this.expiryAfter(DEFAULT_QUEUED_TIMEOUT_MS) : this.expiry;
  }

  intercept(attempt: Attempt, next: Next): Pending {
    const { call } = attempt;
    const limited = attempt.fork();
    // Cut off, a cron job or a queue's processor would run on, and be started again beside itself.
    const onlyWarns = this.limits.needsClient && !call.hasClient && !call.options?.isDurable;
    const expiry = call.options?.isDurable ? this.queuedExpiry : this.expiry;
    if (!onlyWarns) limited.limit(expiry.afterMs);
    limited.remindIfSlow(onlyWarns ? this.warning : expiry);
    return next(limited);
  }

  private expiryAfter(timeoutMs: number): Reminder {
    return { afterMs: timeoutMs, onDue: (attempt) => this.expire(attempt, timeoutMs) };
  }

  private warn({ call: { operation }, deadline }: Attempt): void {
    if (deadline < Infinity) return;
    operation.runtime.warnings.once(
      `long-running ${operation.name}`,
      () =>
        `${operation.name} has run for ${formatDuration(this.limits.attempt)}. No client is waiting for it, so it has no time limit; ` +
        "give it one with @Timeout('5m'), or say that it needs none with @Timeout(false).",
    );
  }

  private expire(attempt: Attempt, timeoutMs: number): void {
    const { label, isDefault } = this.limits;
    const message = `${attempt.call.operation.name} did not finish within ${timeoutMs} ms${isDefault ? HOW_TO_CHANGE : ''}`;
    attempt.call.emit<TimeoutEvent>({ type: 'timeout', scope: 'attempt', timeoutMs }, label);
    attempt.abort({ reason: new TimeoutException('TIMEOUT', message), cause: 'timeout', isInherited: false });
  }
}

/** Fails a call whose attempts, waits and queues take too long together. */
export class TotalTimeoutInterceptor implements Interceptor {
  constructor(private readonly limits: TimeLimits) {}

  intercept(attempt: Attempt, next: Next): Pending {
    const limited = attempt.fork();
    limited.limit(this.limits.total);
    limited.remind(this.limits.total, () => this.expire(limited));
    // `finally` would make three promises.
    return next(limited).then(
      (value) => {
        limited.settle();
        return value;
      },
      (error: unknown) => {
        limited.settle();
        throw error;
      },
    );
  }

  private expire(attempt: Attempt): void {
    const { call } = attempt;
    const { label, total: timeoutMs } = this.limits;
    const message = `${call.operation.name} did not finish within its total of ${timeoutMs} ms`;
    const reason = new TimeoutException('TIMEOUT', message, {
      delivery: attempt.isRunning ? 'unknown' : call.delivery,
    });
    call.emit<TimeoutEvent>({ type: 'timeout', scope: 'total', timeoutMs }, label);
    attempt.abort({ reason, cause: 'timeout', isInherited: false });
  }
}
