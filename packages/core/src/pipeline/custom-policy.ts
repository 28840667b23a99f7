import { hazardOfRepeating } from '../effects/ledger/proof.js';
import { hasSpentStream } from '../effects/ledger/spent-stream.js';
import { ProgrammingException } from '../errors/exceptions/programming.exception.js';
import { toVerdict, type Verdict } from '../errors/verdict/verdict.js';
import type { Attempt } from './attempt.js';
import type { Interceptor, Next } from './interceptor.js';
import { abortOn } from './operation.js';
import { untilAborted } from './waiting.js';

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
    attempt.call.isStarting = false;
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

function policyCallOf({ call, ledger, signal }: Attempt): PolicyCall {
  return {
    self: call.work.self,
    args: call.work.args,
    signal,
    idempotent: call.idempotent,
    classify: (error) => toVerdict(call.judge(error)),
    mayRepeat: (error) => !hazardOfRepeating(ledger, call.judge(error)) && !hasSpentStream(call.work.args),
  };
}
