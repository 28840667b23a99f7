import type { Operation } from '../../../core/src/call/operation.js';
import { diagnose } from '../../../core/src/classify/classify.js';
import { BusinessException } from '../../../core/src/exceptions/business.exception.js';
import type { EffectiveSettings } from '../../../core/src/policy/effective-settings.js';
import { plainWait } from '../../../core/src/retry/backoff.js';
import type { Finding } from './audit-report.js';

type Retry = NonNullable<EffectiveSettings['retry']>;
type Problem = readonly [Finding['rule'], string | false | undefined];

const MOST_ATTEMPTS = 5;

/** What is wrong with one guarded method. */
export function findingsOf({ name, settings, tool }: Operation, isRoute: boolean): Finding[] {
  const { timeout, retry, circuitBreaker: breaker, fallbacks } = settings;
  const problems: Problem[] = [
    [
      'timeout',
      timeout.attempt === Infinity &&
        timeout.total === Infinity &&
        'It has no timeout, so a hung dependency holds its caller for ever. Add @Timeout.',
    ],
    ...(retry ? retryProblems(retry, timeout) : []),
    // A route's dependencies are in the methods that it calls.
    [
      'breaker',
      !breaker &&
        !isRoute &&
        'It has no circuit breaker, so it keeps calling a dependency that is down. Add @CircuitBreaker.',
    ],
    ['breaker', breaker && strictnessOf(breaker)],
    // A tool's failure is for its plan or its queue to handle.
    [
      'fallback',
      breaker &&
        fallbacks.length === 0 &&
        !tool &&
        'Its callers get 503 while the circuit is open. Add @Fallback, if anything else would do.',
    ],
  ];
  return problems.flatMap(([rule, message]) => (message ? [{ rule, operation: name, message }] : []));
}

function retryProblems(retry: Retry, timeout: EffectiveSettings['timeout']): Problem[] {
  const { maxAttempts, delay, jitter, budget, backoff } = retry;
  if (maxAttempts === 1) return [];
  return [
    [
      'retry',
      maxAttempts > MOST_ATTEMPTS &&
        `It makes ${maxAttempts} attempts. More than ${MOST_ATTEMPTS} rarely help, and add load.`,
    ],
    ['retry', delay === 0 && typeof backoff === 'string' && 'It retries with no wait. Set a delay.'],
    ['retry', jitter === 0 && 'It has no jitter, so callers that failed together retry together.'],
    ['retry', budget.reserve === Infinity && 'It has no retry budget, so an outage multiplies the load.'],
    [
      'retry',
      !canReachLastAttempt(retry, timeout) &&
        `If attempts time out, ${maxAttempts} of them and their waits cannot fit in the total of ${timeout.total} ms.`,
    ],
    [
      'transient',
      retriesPermanentFailures(retry) &&
        'Its retryOn also takes business errors or bugs, which no retry can mend.',
    ],
  ];
}

function canReachLastAttempt(retry: Retry, { attempt, total }: EffectiveSettings['timeout']): boolean {
  let elapsed = 0;
  for (let failed = 1; failed < Math.min(retry.maxAttempts, 100); failed++) {
    elapsed +=
      attempt +
      (typeof retry.backoff === 'string' ? Math.min(retry.maxDelay, plainWait(failed, undefined, retry)) : 0);
  }
  return total === Infinity || elapsed < total;
}

function retriesPermanentFailures({ retryOn, ignore }: Retry): boolean {
  return [new BusinessException('AUDIT', 'A sample'), new TypeError('A sample')].some((sample) => {
    try {
      return retryOn(sample, diagnose(sample)) === true && !ignore(sample, diagnose(sample));
    } catch {
      // A predicate that cannot read the sample does not retry it.
      return false;
    }
  });
}

function strictnessOf({
  consecutiveFailures,
  minimumCalls,
  failureRate,
  openFor,
}: NonNullable<EffectiveSettings['circuitBreaker']>): string | undefined {
  const fewest = Math.min(consecutiveFailures, Math.ceil((minimumCalls * failureRate) / 100));
  if (fewest < 3)
    return `Its breaker can open after ${fewest === 1 ? 'one failure' : 'two failures'}, which a healthy dependency also has.`;
  if (failureRate < 10)
    return `Its breaker opens at ${failureRate}% failures, and then refuses the calls that would succeed.`;
  return openFor > 300_000
    ? 'Its breaker stays open for over 5 minutes, long after most outages have ended.'
    : undefined;
}
