import type { Call } from '../call/call.js';
import type { Flag } from '../call/flag.js';
import type { Interceptor, Next } from '../call/interceptor.js';
import { type Diagnosis, isRetryable } from '../classify/verdict.js';
import type { WithheldReason } from '../runtime/events.js';
import { now, startTimer } from '../time/clock.js';
import { waitAfter } from './backoff.js';
import { hazardOfRepeating, warnOfWithheldRetry } from './repeat-safety.js';
import type { RetryBudget } from './retry-budget.js';
import type { RetrySettings } from './retry.options.js';
import { hasSpentStream } from './spent-stream.js';

type Halt = readonly [WithheldReason, Flag | undefined];

/** Runs the rest of the chain again after a failure that is both transient and safe to repeat. */
export class RetryInterceptor implements Interceptor {
  constructor(
    private readonly policy: string,
    private readonly settings: RetrySettings,
    private readonly budget: RetryBudget,
    /** The options as the user wrote them, to be quoted in a warning. */
    private readonly written: object,
  ) {}

  intercept(call: Call, next: Next): Promise<unknown> {
    this.budget.countCall(call.startedAt);
    return next(call).catch((error: unknown) => this.retry(call, next, error));
  }

  private async retry(call: Call, next: Next, firstFailure: unknown): Promise<unknown> {
    let failure = firstFailure;
    let delayMs = this.decide(call, failure);
    if (delayMs === undefined) throw failure;

    const vacate = call.operation.runtime.retryCapacity.occupy(this.budget);
    try {
      while (delayMs !== undefined && (await this.backOff(call, failure, delayMs))) {
        call.beginNextAttempt();
        try {
          return await next(call);
        } catch (error) {
          if (hidesTheRealFailure(call, error)) throw giveUp(call, failure);
          failure = error;
        }
        delayMs = this.decide(call, failure);
      }
      throw failure;
    } finally {
      vacate();
    }
  }

  /** The wait before the next attempt, or `undefined` if there is to be none. */
  private decide(call: Call, failure: unknown): number | undefined {
    if (call.aborted) return void (call.retriesSpent ||= call.aborted.by === 'timeout');
    const { attempt } = call;
    const hasAttemptsLeft = attempt.number < this.settings.maxAttempts;
    const diagnosis = call.diagnose(failure);
    if (diagnosis.retriesSpent) call.retriesSpent = true;

    const wanted = this.isWanted(failure, diagnosis);
    if (wanted === undefined && hasAttemptsLeft) return this.withhold(call, 'unrecognised', failure);
    if (!wanted) return undefined;
    if (!hasAttemptsLeft) return void giveUp(call, failure);

    const delayMs = waitAfter(attempt.number, failure, diagnosis, this.settings);
    const obstacle = this.obstacleTo(call, diagnosis, delayMs);
    return obstacle ? this.withhold(call, obstacle, giveUp(call, failure)) : delayMs;
  }

  /** `undefined` means that neither the options nor `classify` know this failure. */
  private isWanted(failure: unknown, diagnosis: Diagnosis): boolean | undefined {
    if (this.settings.ignore(failure, diagnosis)) return false;
    const chosen = this.settings.retryOn(failure, diagnosis);
    return chosen ?? (diagnosis.category === 'unrecognised' ? undefined : isRetryable(diagnosis));
  }

  /** The budget comes last, because asking spends it. */
  private obstacleTo(call: Call, diagnosis: Diagnosis, delayMs: number): WithheldReason | undefined {
    if (call.retriesSpent) return 'already-retried';
    const reason = hazardOfRepeating(call, diagnosis) ?? haltsOf(call).find(([, flag]) => flag?.raised)?.[0];
    if (reason) return reason;
    if (hasSpentStream(call.work.args)) return 'stream-read';
    if (delayMs > this.settings.maxDelay) return 'max-delay';
    if (now() + delayMs >= call.deadline) return 'deadline';
    if (call.attempt.number === 1 && !call.operation.runtime.retryCapacity.hasRoomFor(this.budget))
      return 'capacity';
    return this.budget.trySpend() ? undefined : 'budget';
  }

  /** Waits, and says whether the next attempt is still worth making. */
  private async backOff(call: Call, failure: unknown, delayMs: number): Promise<boolean> {
    call.emit({ type: 'retry', error: failure, attempt: call.attempt.number, delayMs }, this.policy);
    const { backoffScale } = call.operation.runtime;
    if (backoffScale === 0) return true;
    const halted = await call.waitFor<WithheldReason | undefined>((done) => {
      const stops = haltsOf(call).map(([reason, flag]) => flag?.watch(() => done(reason)));
      stops.push(startTimer(delayMs * backoffScale, () => done(undefined)));
      return () => stops.forEach((stop) => stop?.());
    });
    if (halted) this.withhold(call, halted, giveUp(call, failure));
    return !halted;
  }

  private withhold(call: Call, reason: WithheldReason, error: unknown): undefined {
    call.emit({ type: 'retry-withheld', reason, error }, this.policy);
    if (reason === 'unrecognised' || reason === 'not-idempotent' || reason === 'write-begun') {
      warnOfWithheldRetry(call, reason, error, this.written);
    }
    return undefined;
  }
}

/** Tells every enclosing retry not to repeat this failure, unless only an enclosing transaction can mend it. */
function giveUp(call: Call, failure: unknown): unknown {
  if (call.diagnose(failure).category !== 'transaction-conflict') call.retriesSpent = true;
  return failure;
}

/** A refusal, or a transaction that the first failure ended, says nothing of what went wrong. */
function hidesTheRealFailure(call: Call, error: unknown): boolean {
  if (call.aborted) return false;
  return call.attempt.startedAt === undefined || call.diagnose(error).category === 'aborted-transaction';
}

function haltsOf(call: Call): readonly Halt[] {
  return [
    ['shutdown', call.operation.runtime.closing],
    ['circuit-open', call.circuitOpen],
    ['hang-up', call.request?.abandoned],
  ];
}
