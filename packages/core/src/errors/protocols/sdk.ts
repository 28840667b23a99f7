// Where an SDK's own code says more than the HTTP status does.
import { firstFound, table } from '../verdict/table.js';
import { namesOf, read, readText } from '../verdict/thrown-value.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  CANCELLED,
  CONFLICTED,
  INTERRUPTED,
  LOCKED_OUT,
  THROTTLED,
  TIMED_OUT,
  TURNED_AWAY,
} from '../verdict/verdicts.js';
import { answerIn } from './http.js';

/** AWS sends most of these with status 400. */
// prettier-ignore
const byAwsName = table<string>(
  [THROTTLED, ['BandwidthLimitExceeded', 'EC2ThrottledException', 'LimitExceededException', 'PriorRequestNotComplete',
    'ProvisionedThroughputExceededException', 'RequestLimitExceeded', 'RequestThrottled', 'RequestThrottledException',
    'SlowDown', 'ThrottledException', 'Throttling', 'ThrottlingException', 'TooManyRequestsException']],
  [TURNED_AWAY, ['RequestTimeout', 'RequestTimeoutException']],
  [CONFLICTED, ['TransactionConflictException', 'ConditionalRequestConflict', 'OperationAborted']],
  [INTERRUPTED, ['TransactionInProgressException']],
);

/** openai's and Stripe's `code`. */
const byApiCode = table<string>(
  [{ ...LOCKED_OUT, category: 'upstream' }, ['insufficient_quota', 'billing_hard_limit_reached']],
  [THROTTLED, ['rate_limit']],
  // The first request with this key is still being worked on.
  [{ ...INTERRUPTED, countsAgainstBreaker: false }, ['idempotency_key_in_use']],
);

/** What openai, Anthropic and Stripe throw when there was no usable answer. */
const byClass = table<string>(
  [TIMED_OUT, ['APIConnectionTimeoutError']],
  [INTERRUPTED, ['APIConnectionError', 'StripeConnectionError', 'StripeAPIError']],
  [CANCELLED, ['APIUserAbortError']],
);

export function recogniseSdkAnswer(error: object): FullVerdict | undefined {
  const status = answerIn(error)?.status;
  // A 5xx keeps its unknown delivery, whatever it calls itself.
  if (status === undefined || status >= 500) return undefined;
  return read(error, '$metadata') ? byAwsName(readText(error, 'name')) : byApiCode(readText(error, 'code'));
}

export function recogniseSdkFailure(error: object): FullVerdict | undefined {
  return firstFound(namesOf(error), byClass);
}
