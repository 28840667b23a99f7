import { BusinessException } from '../../../../errors/src/index.js';
import { classifyFully } from '../../../../errors/src/internal.js';
import { formatDuration, unlessThrown } from '../../../../platform/src/internal.js';
import type { AuditedMethod, AuditProblems, StageAudit } from '../../operation/policy-definition.js';
import { plainWait } from './backoff.js';
import type { BudgetSettings } from './retry-budget.js';
import type { RetrySettings } from './retry.options.js';

type Audited = RetrySettings & { readonly budget: BudgetSettings };

const MOST_ATTEMPTS = 5;

export function auditRetry(retry: Audited | undefined): StageAudit {
  const backoff = typeof retry?.backoff === 'string' ? retry.backoff : 'custom';
  return {
    title: 'Retry',
    summary: retry && `${retry.maxAttempts} attempts, ${backoff} from ${formatDuration(retry.delay)}`,
    problems: ({ timeout }) => (retry ? retryProblems(retry, timeout) : {}),
  };
}

function retryProblems(retry: Audited, timeout: AuditedMethod['timeout']): AuditProblems {
  const { maxAttempts, delay, jitter, budget, backoff } = retry;
  if (maxAttempts === 1) return {};
  return {
    retry: [
      maxAttempts > MOST_ATTEMPTS &&
        `It makes ${maxAttempts} attempts. More than ${MOST_ATTEMPTS} rarely help, and add load.`,
      delay === 0 && typeof backoff === 'string' && 'It retries with no wait. Set a delay.',
      jitter === 0 && 'It has no jitter, so callers that failed together retry together.',
      budget.reserve === Infinity && 'It has no retry budget, so an outage multiplies the load.',
      !canReachLastAttempt(retry, timeout) &&
        `If attempts time out, ${maxAttempts} of them and their waits cannot fit in the total of ${timeout.total} ms.`,
    ],
    transient:
      retriesPermanentFailures(retry) &&
      'Its retryOn also takes business errors or bugs, which no retry can mend.',
  };
}

function canReachLastAttempt(retry: Audited, { attempt, total }: AuditedMethod['timeout']): boolean {
  let elapsed = 0;
  for (let failed = 1; failed < Math.min(retry.maxAttempts, 100); failed++) {
    elapsed +=
      attempt +
      (typeof retry.backoff === 'string' ? Math.min(retry.maxDelay, plainWait(failed, undefined, retry)) : 0);
  }
  return total === Infinity || elapsed < total;
}

function retriesPermanentFailures({ retryOn, ignore }: Audited): boolean {
  return [new BusinessException('AUDIT', 'A sample'), new TypeError('A sample')].some((sample) => {
    const verdict = classifyFully(sample);
    // A predicate that cannot read the sample does not retry it.
    return unlessThrown(() => retryOn(sample, verdict) === true && !ignore(sample, verdict));
  });
}
