import type { Attempt } from '../../call/attempt.js';
import type { Pending } from '../../call/outcome.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import { leftRunning, pause, pauseForSteps } from './pause.js';
import { type FailedAttempt, giveUp, type RetryRules } from './retry-rules.js';
import type { RetryEvent } from './retry.events.js';

/** Runs the rest of the pipeline again after a failure that is both transient and safe to repeat. */
export class RetryInterceptor implements Interceptor {
  constructor(private readonly rules: RetryRules) {}

  intercept(attempt: Attempt, next: Next): Pending {
    this.rules.budget.countCall(attempt.call.startedAt);
    const snapshot = this.rules.snapshotOf(attempt.call);
    const run = attempt.fork();
    return next(run).catch((error: unknown) =>
      this.retry({ attempt, run, error, number: 1, snapshot }, next),
    );
  }

  private async retry(first: FailedAttempt, next: Next): Promise<unknown> {
    const { rules } = this;
    const { attempt } = first;
    let failed = first;
    let delayMs = rules.delayAfter(failed);
    if (delayMs === undefined) throw first.error;

    const release = rules.retries.acquire(rules.budget);
    try {
      while (delayMs !== undefined && (await this.backOff(failed, delayMs))) {
        const again = attempt.fork();
        try {
          return await next(again);
        } catch (error) {
          if (hidesTheRealFailure(again, error)) throw giveUp(failed);
          failed = { ...failed, run: again, error, number: failed.number + 1 };
        }
        delayMs = rules.delayAfter(failed);
      }
      throw failed.error;
    } catch (error) {
      if (attempt.aborted) giveUp(failed);
      throw error;
    } finally {
      release();
      attempt.call.request?.afterRetries?.();
    }
  }

  /** Waits, and returns whether the next attempt is still safe and worth making. */
  private async backOff(failed: FailedAttempt, delayMs: number): Promise<boolean> {
    const { attempt, run, error, number } = failed;
    const { rules } = this;
    attempt.call.emit<RetryEvent>({ type: 'retry', error, attempt: number, delayMs }, rules.policy);
    const wasBusy = leftRunning(attempt, run);
    const { backoffScale } = rules.retries;
    const halt = backoffScale === 0 ? undefined : await pause(attempt, delayMs * backoffScale);
    const isBusy = wasBusy ?? leftRunning(attempt, run);
    return rules.isStillAllowed(failed, halt ?? (isBusy ? await pauseForSteps(attempt, run) : undefined));
  }
}

/** A refusal, or a transaction that the first failure ended, says nothing of what went wrong. */
function hidesTheRealFailure({ call, aborted, startedAt }: Attempt, error: unknown): boolean {
  if (aborted) return false;
  return startedAt === undefined || call.classify(error).category === 'aborted-transaction';
}
