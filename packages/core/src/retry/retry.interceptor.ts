import type { Call } from '../call/call.js';
import type { Flag } from '../call/flag.js';
import type { Interceptor, Next } from '../call/interceptor.js';
import { type Diagnosis, isRetryable } from '../classify/verdict.js';
import type { WithheldReason } from '../runtime/events.js';
import { now, startTimer } from '../time/clock.js';
import { waitAfter } from './backoff.js';
import { hazardOfRepeating, warnOfWithheldRetry } from './repeat-safety.js';
import type { RetrySettings } from './retry.options.js';

type Halt = readonly [WithheldReason, Flag | undefined];

/** Runs the rest of the chain again after a failure that is both transient and safe to repeat. */
export class RetryInterceptor implements Interceptor {
  constructor(
    private readonly policy: string,
    private readonly settings: RetrySettings,
    /** The options as the user wrote them, to be quoted in a warning. */
    private readonly written: object,
  ) {}

  intercept(call: Call, next: Next): Promise<unknown> {
    return next(call).catch((error: unknown) => this.retry(call, next, error));
  }

  private async retry(call: Call, next: Next, firstFailure: unknown): Promise<unknown> {
    let failure = firstFailure;
    for (;;) {
      const delayMs = this.decide(call, failure);
      if (delayMs === undefined) throw failure;

      call.emit({ type: 'retry', error: failure, attempt: call.attempt.number, delayMs }, this.policy);
      const halted = await backOff(call, delayMs);
      if (halted) {
        this.withhold(call, halted, failure);
        throw failure;
      }

      call.beginNextAttempt();
      try {
        return await next(call);
      } catch (error) {
        // A refusal would hide what went wrong, and that the work may have been done.
        if (call.attempt.startedAt === undefined && !call.aborted) throw failure;
        failure = error;
      }
    }
  }

  /** The wait before the next attempt, or `undefined` if there is to be none. */
  private decide(call: Call, failure: unknown): number | undefined {
    if (call.aborted) return undefined;
    const { attempt } = call;
    const hasAttemptsLeft = attempt.number < this.settings.maxAttempts;
    const diagnosis = call.diagnose(failure);

    const wanted = this.isWanted(failure, diagnosis);
    if (wanted === undefined && hasAttemptsLeft) return this.withhold(call, 'unrecognised', failure);
    if (!wanted || !hasAttemptsLeft) return undefined;

    const obstacle =
      hazardOfRepeating(call, diagnosis) ?? haltsOf(call).find(([, flag]) => flag?.raised)?.[0];
    if (obstacle) return this.withhold(call, obstacle, failure);

    const delayMs = waitAfter(attempt.number, failure, diagnosis, this.settings);
    if (delayMs > this.settings.maxDelay) return this.withhold(call, 'max-delay', failure);
    if (now() + delayMs >= call.deadline) return this.withhold(call, 'deadline', failure);
    return delayMs;
  }

  /** `undefined` means that neither the options nor `classify` know this failure. */
  private isWanted(failure: unknown, diagnosis: Diagnosis): boolean | undefined {
    if (this.settings.ignore(failure, diagnosis)) return false;
    const chosen = this.settings.retryOn(failure, diagnosis);
    return chosen ?? (diagnosis.category === 'unrecognised' ? undefined : isRetryable(diagnosis));
  }

  private withhold(call: Call, reason: WithheldReason, error: unknown): undefined {
    call.emit({ type: 'retry-withheld', reason, error }, this.policy);
    if (reason === 'unrecognised' || reason === 'not-idempotent' || reason === 'write-begun') {
      warnOfWithheldRetry(call, reason, error, this.written);
    }
    return undefined;
  }
}

function haltsOf(call: Call): readonly Halt[] {
  return [
    ['shutdown', call.operation.runtime.closing],
    ['circuit-open', call.circuitOpen],
  ];
}

/** Waits, unless something first makes the next attempt pointless; then it gives the reason. */
function backOff(call: Call, delayMs: number): Promise<WithheldReason | undefined> {
  return call.waitFor((done) => {
    const stops = haltsOf(call).map(([reason, flag]) => flag?.watch(() => done(reason)));
    stops.push(startTimer(delayMs, () => done(undefined)));
    return () => stops.forEach((stop) => stop?.());
  });
}
