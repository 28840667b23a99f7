import { type FullVerdict, isRetryable, isTransient } from '../../../../errors/src/internal.js';
import {
  type ArgumentsSnapshot,
  type Change,
  changeSince,
  hasSpentStream,
  type Hazard,
  hazardOf,
  hazardOfRepeating,
  hazardToTransaction,
  settledHazard,
  snapshotArguments,
} from '../../../../ledger/src/internal.js';
import { now } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import type { Call, RetryStop } from '../../call/call.js';
import { waitAfter } from './backoff.js';
import { leftRunning, retryStopsOf } from './pause.js';
import type { Retries } from './retries.js';
import type { RetryBudget } from './retry-budget.js';
import type { RetryEvent, WithheldReason } from './retry.events.js';
import type { RetrySettings } from './retry.options.js';
import { warnOfWithheldRetry } from './withheld-warning.js';

export interface FailedAttempt {
  /** The attempt that all the tries were forked from. */
  readonly attempt: Attempt;
  /** The try that failed. */
  readonly run: Attempt;
  readonly error: unknown;
  /** Starts at 1. */
  readonly number: number;
  /** The arguments as they were before the first try. */
  readonly snapshot: ArgumentsSnapshot | undefined;
}

type Obstacle = Hazard | Change | { readonly reason: WithheldReason; readonly kind?: undefined };

/** A caller that knows more, such as that the whole is idempotent, may still retry after these. */
const CALLERS_MAY_RETRY = new Set<WithheldReason>([
  'not-idempotent',
  'write-begun',
  'in-flight',
  'unseen-wait',
  'in-transaction',
  'stream-read',
  'arguments-changed',
]);

/** Decides whether a failure is retried, and after what delay. */
export class RetryRules {
  constructor(
    readonly policy: string,
    private readonly settings: RetrySettings,
    readonly budget: RetryBudget,
    readonly retries: Retries,
    /** The options as the user wrote them, to be quoted in a warning. */
    private readonly written: object,
  ) {}

  /** Taken before the first try, and only if there can be a second. */
  snapshotOf(call: Call): ArgumentsSnapshot | undefined {
    return this.settings.maxAttempts > 1 ? snapshotArguments(call) : undefined;
  }

  /** The wait before the next attempt, or `undefined` if there is to be none. */
  delayAfter(failed: FailedAttempt): number | undefined {
    const { attempt, error, number } = failed;
    const { call } = attempt;
    if (attempt.aborted) return undefined;
    const verdict = call.classify(error);
    if (verdict.isFinal) call.markFinal();

    const hasAttemptsLeft = number < this.settings.maxAttempts;
    const wanted = this.isWanted(error, verdict);
    if (wanted === undefined && hasAttemptsLeft) this.announce(failed, { reason: 'unrecognised' });
    if (!wanted) return undefined;
    // Whoever may try again later, such as a queue, should also take it for transient.
    if (!isRetryable(verdict)) call.overrule(error, { decision: 'RETRYABLE' });
    if (!hasAttemptsLeft) {
      if (number > 1) giveUp(failed);
      return undefined;
    }

    const delayMs = waitAfter(number, error, verdict, this.settings);
    const obstacle = this.obstacleTo(failed, verdict, delayMs);
    if (obstacle) this.withhold(failed, obstacle);
    return obstacle ? undefined : delayMs;
  }

  /** Checks again when the backoff ends, since steps that the failed attempt left running may have written meanwhile. */
  isStillAllowed(failed: FailedAttempt, halt: RetryStop | undefined): boolean {
    const { attempt, run, error, snapshot } = failed;
    const running = leftRunning(attempt, run);
    const obstacle = halt
      ? obstacleOf(halt)
      : (hazardOfRepeating(attempt.ledger, attempt.call.classify(error)) ??
        changeSince(snapshot, attempt) ??
        (running && hazardOf('in-flight', running)));
    if (obstacle) this.withhold(failed, obstacle);
    return !obstacle;
  }

  /** `undefined` means that neither the options nor `classify` know this failure. */
  private isWanted(error: unknown, verdict: FullVerdict): boolean | undefined {
    if (verdict.category === 'control-flow' || this.settings.ignore(error, verdict)) return false;
    return this.settings.retryOn(error, verdict) ?? isTransient(error, verdict);
  }

  /** The budget comes last, because asking spends it. */
  private obstacleTo(
    { attempt, number, snapshot }: FailedAttempt,
    verdict: FullVerdict,
    delayMs: number,
  ): Obstacle | undefined {
    const { call } = attempt;
    if (call.isFinal) return { reason: 'already-retried' };
    const hazard = settledHazard(attempt.ledger, verdict) ?? changeSince(snapshot, attempt);
    if (hazard) return hazard;
    const halt = retryStopsOf(call).find(({ flag }) => flag.raised);
    if (halt) return obstacleOf(halt);
    if (hasSpentStream(call.work.args)) return { reason: 'stream-read' };
    if (delayMs > this.settings.maxDelay) return { reason: 'max-delay' };
    if (now() + delayMs >= attempt.deadline) return { reason: 'deadline' };
    if (number === 1 && !this.retries.hasRoomFor(this.budget)) return { reason: 'capacity' };
    return this.budget.trySpend() ? undefined : { reason: 'budget' };
  }

  private withhold(failed: FailedAttempt, obstacle: Obstacle): void {
    if (failed.number > 1 || !CALLERS_MAY_RETRY.has(obstacle.reason)) giveUp(failed);
    this.announce(failed, obstacle);
  }

  private announce({ attempt: { call, ledger }, error }: FailedAttempt, obstacle: Obstacle): void {
    const { reason } = obstacle;
    const hazard = obstacle.kind && obstacle;
    call.emit<RetryEvent>(
      { type: 'retry-withheld', reason, error, ...(hazard && { seen: hazard.seen }) },
      this.policy,
    );
    if (hazard || reason === 'unrecognised')
      warnOfWithheldRetry(call, { hazard, failedStep: ledger.failedStep, error, written: this.written });
  }
}

const obstacleOf = ({ reason }: RetryStop): Obstacle => ({ reason: reason as WithheldReason });

/** Tells every enclosing retry not to repeat this failure, unless only an enclosing transaction can mend it. */
export function giveUp({ attempt: { call, ledger }, error }: FailedAttempt): unknown {
  const isForTransaction =
    call.classify(error).category === 'transaction-conflict' || hazardToTransaction(ledger);
  if (!isForTransaction) call.markFinal();
  return error;
}
