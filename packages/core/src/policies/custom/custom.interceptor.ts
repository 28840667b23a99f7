import { ProgrammingException, type Verdict } from '../../../../errors/src/index.js';
import { toVerdict } from '../../../../errors/src/internal.js';
import {
  changeSince,
  hasSpentStream,
  hazardOfRepeating,
  snapshotArguments,
} from '../../../../ledger/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import { untilAborted } from '../../call/waiting.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import { abortOn } from '../../operation/operation.js';

/** What a policy of your own can learn about the call. */
export interface PolicyCall {
  /** The instance that the method was called on. */
  readonly self: unknown;
  readonly args: readonly unknown[];
  /** Aborts when the caller gives up, or a timeout further out ends. */
  readonly signal: AbortSignal;
  readonly idempotent: boolean;
  /** `classify`, with the app's own classifiers. */
  classify(error: unknown): Verdict;
  /** Whether running the method again after this failure is sure to do nothing twice. */
  mayRepeat(error: unknown): boolean;
}

/** Runs the rest of the pipeline as a new attempt. `signal` cancels that one attempt, and counts against no breaker. */
export type NextAttempt = (options?: { readonly signal?: AbortSignal }) => Promise<unknown>;

/** Decides whether, when and how often `next` runs, and gives the call's result. */
export type PolicyHandler = (call: PolicyCall, next: NextAttempt) => unknown;

/** Runs a user's policy, which sees none of the pipeline's own classes. */
export class CustomInterceptor implements Interceptor {
  constructor(private readonly handler: PolicyHandler) {}

  async intercept(attempt: Attempt, next: Next): Promise<unknown> {
    attempt.call.markStarted();
    // It may wait before the method runs, or never run it.
    attempt.startTimer();
    attempt.hold();
    let hasAnswered = false;
    const nextAttempt: NextAttempt = (options) =>
      hasAnswered && !attempt.aborted
        ? Promise.reject(
            new ProgrammingException(
              `${attempt.call.operation.name}: a policy called next() after it had answered.`,
            ),
          )
        : runFork(attempt, next, options?.signal);
    try {
      attempt.signal.throwIfAborted();
      return await untilAborted(attempt, this.handler(policyCallOf(attempt), nextAttempt));
    } finally {
      hasAnswered = true;
      attempt.settle();
      attempt.release();
    }
  }
}

async function runFork(attempt: Attempt, next: Next, signal: AbortSignal | undefined): Promise<unknown> {
  const fork = attempt.fork();
  const unfollow = signal && abortOn(signal, fork, 'policy');
  fork.observe({ onEnd: () => attempt.dismiss(fork) });
  fork.hold();
  try {
    if (fork.aborted) throw fork.aborted.reason;
    return await next(fork);
  } catch (error) {
    if (fork.aborted?.cause === 'policy') attempt.call.overrule(error, { countsAgainstBreaker: false });
    throw error;
  } finally {
    unfollow?.();
    fork.release();
  }
}

function policyCallOf(attempt: Attempt): PolicyCall {
  const { call, ledger, signal } = attempt;
  const snapshot = snapshotArguments(call);
  return {
    self: call.work.self,
    args: call.work.args,
    signal,
    idempotent: call.idempotent,
    classify: (error) => toVerdict(call.classify(error)),
    mayRepeat: (error) =>
      !hazardOfRepeating(ledger, call.classify(error)) &&
      !hasSpentStream(call.work.args) &&
      !changeSince(snapshot, attempt),
  };
}
