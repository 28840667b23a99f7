import { TimeoutException } from '../../../../errors/src/index.js';
import { formatDuration } from '../../../../platform/src/internal.js';
import { type AttemptTimer, reportOverdue } from '../../call/attempt-observer.js';
import type { Attempt } from '../../call/attempt.js';
import type { Pending } from '../../call/outcome.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import { DEFAULT_QUEUED_TIMEOUT_MS, DEFAULT_WRITING_TIMEOUT_MS, type TimeLimits } from './timeout.options.js';

export interface TimeoutEvent {
  readonly type: 'timeout';
  readonly scope: 'attempt' | 'total' | 'idle' | 'stream';
  readonly timeoutMs: number;
}

const HOW_TO_CHANGE =
  ", the default limit; change it with @Timeout('2m') or the timeout option, or lift it with false";

/** Fails an attempt that runs too long, whether or not the method heeds its signal. */
export class AttemptTimeoutInterceptor implements Interceptor {
  private readonly warning: AttemptTimer;
  private readonly expiry: AttemptTimer;
  private readonly queuedExpiry: AttemptTimer;

  constructor(private readonly limits: TimeLimits) {
    this.warning = { afterMs: limits.attempt, onDue: (attempt) => this.warn(attempt) };
    const { attempt: afterMs, isDefault } = limits;
    this.expiry = isDefault
      ? { afterMs, onDue: (attempt) => this.onDefaultDue(attempt) }
      : this.expiryAfter(afterMs);
    this.queuedExpiry = isDefault ? this.expiryAfter(DEFAULT_QUEUED_TIMEOUT_MS) : this.expiry;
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

  private expiryAfter(timeoutMs: number): AttemptTimer {
    return { afterMs: timeoutMs, onDue: (attempt) => this.expire(attempt, timeoutMs) };
  }

  /** The user did not choose this limit, so it must not part a write from what its caller does next. */
  private onDefaultDue(attempt: Attempt): void {
    if (this.liftIfAnswered(attempt)) return;
    if (!this.limits.hasFallback && isAmidWrites(attempt)) return this.extend(attempt);
    this.warnOfLateWrite(attempt);
    this.expire(attempt, this.limits.attempt);
  }

  /** We cannot stop a method that ignores its signal, but somebody must learn that its caller never saw the result. */
  private warnOfLateWrite(attempt: Attempt): void {
    const { name, runtime, declaredIdempotent } = attempt.call.operation;
    if (declaredIdempotent || !attempt.isRunning) return;
    const message = (): string =>
      `${name} was cut off after ${formatDuration(this.limits.attempt)}, but ran on and may have written, so what its ` +
      "caller does next was left undone; pass currentCall().signal to its clients, or give it longer with @Timeout('2m').";
    attempt.observe({
      onEnd: () => attempt.ledger.hasSeenWrite && runtime.warnings.everyMinute(`late write ${name}`, message),
    });
  }

  /** Work that goes on after the response is background work. A client that hung up lifts nothing. */
  private liftIfAnswered(attempt: Attempt): boolean {
    const { request } = attempt;
    if (!this.limits.needsClient || !request || request.isAwaited || request.hungUp) return false;
    attempt.limit(Infinity);
    this.warn(attempt);
    return true;
  }

  private extend(attempt: Attempt): void {
    const { name, runtime } = attempt.call.operation;
    const timeoutMs = this.limits.attempt;
    const extraMs = DEFAULT_WRITING_TIMEOUT_MS - timeoutMs;
    attempt.limit(extraMs);
    attempt.remind(extraMs, () => {
      if (!this.liftIfAnswered(attempt)) this.expire(attempt, DEFAULT_WRITING_TIMEOUT_MS);
    });
    runtime.warnings.everyMinute(
      `overdue ${name}`,
      () =>
        `${name} has run for ${formatDuration(timeoutMs)}. It or its caller has begun a write, so it is cut off only after ` +
        `${formatDuration(DEFAULT_WRITING_TIMEOUT_MS)}; set a limit of your own with @Timeout('2m').`,
    );
    reportOverdue(attempt, this.timeoutOf(attempt, timeoutMs));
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
    attempt.call.emit<TimeoutEvent>({ type: 'timeout', scope: 'attempt', timeoutMs }, this.limits.label);
    attempt.abort({ reason: this.timeoutOf(attempt, timeoutMs), cause: 'timeout', isInherited: false });
  }

  private timeoutOf({ call }: Attempt, timeoutMs: number): TimeoutException {
    const advice = this.limits.isDefault ? HOW_TO_CHANGE : '';
    const message = `${call.operation.name} did not finish within ${timeoutMs} ms${advice}`;
    return new TimeoutException('TIMEOUT', message);
  }
}

/** The method, or a guarded caller that would fail with it, has begun a write and cannot be run again. */
function isAmidWrites(attempt: Attempt): boolean {
  const hasBegunWrite = ({ call, ledger }: Attempt): boolean =>
    !call.operation.declaredIdempotent && (ledger.hasBegunWrite || ledger.hasSeenWrite);
  return attempt.find((each) => hasBegunWrite(each) || undefined) === true;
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
