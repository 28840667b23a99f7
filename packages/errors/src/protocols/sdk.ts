// Where an SDK's own code says more than the HTTP status does.
import { firstFound, namesOf, read, readText } from '../../../platform/src/internal.js';
import { classifyResponse } from '../verdict/http-answer.js';
import { table } from '../verdict/table.js';
import { type FullVerdict, withRetryAfter } from '../verdict/verdict.js';
import {
  CANCELLED,
  CONFLICTED,
  INTERRUPTED,
  LOCKED_OUT,
  THROTTLED,
  TIMED_OUT,
  REJECTED_FOR_NOW,
} from '../verdict/verdicts.js';
import { responseIn } from './http.js';

/** AWS sends most of these with status 400. */
// prettier-ignore
export const byAwsName = table<string>(
  [THROTTLED, ['BandwidthLimitExceeded', 'EC2ThrottledException', 'LimitExceededException', 'PriorRequestNotComplete',
    'ProvisionedThroughputExceededException', 'RequestLimitExceeded', 'RequestThrottled', 'RequestThrottledException',
    'SlowDown', 'ThrottledException', 'Throttling', 'ThrottlingException', 'TooManyRequestsException']],
  [REJECTED_FOR_NOW, ['RequestTimeout', 'RequestTimeoutException']],
  [CONFLICTED, ['TransactionConflictException', 'ConditionalRequestConflict', 'OperationAborted']],
  [INTERRUPTED, ['TransactionInProgressException']],
);

/** openai's and Stripe's `code`, and Google's `reason`. */
export const byApiCode = table<string>(
  [{ ...LOCKED_OUT, category: 'upstream' }, ['insufficient_quota', 'billing_hard_limit_reached']],
  [THROTTLED, ['rate_limit', 'rateLimitExceeded', 'userRateLimitExceeded']],
);

/** Why DynamoDB cancelled a transaction, for reasons that a later try may not meet. */
const byCancellation = table<string>(
  [CONFLICTED, ['TransactionConflict']],
  [THROTTLED, ['ProvisionedThroughputExceeded', 'ThrottlingError']],
);

function classifyCancellation(error: object): FullVerdict | undefined {
  const reasons = read(error, 'CancellationReasons');
  if (!Array.isArray(reasons)) return undefined;
  const codes = reasons
    .slice(0, 100)
    .map((reason) => readText(reason, 'Code'))
    .filter((code) => code !== 'None');
  return codes.every((code) => byCancellation(code)) ? byCancellation(codes[0]) : undefined;
}

/** The `ai` SDK keeps the provider's own error under `data`. */
export function apiCodesOf(error: object): (string | undefined)[] {
  return [error, read(error, 'error', 'error'), read(error, 'data', 'error')].flatMap((each) => [
    readText(each, 'code'),
    readText(each, 'type'),
  ]);
}

const googleReasonOf = (error: object): string | undefined =>
  readText(error, 'response', 'data', 'error', 'errors', 0, 'reason');

/** What openai, Anthropic, Stripe and Elasticsearch throw when there was no usable response. */
const byClass = table<string>(
  [TIMED_OUT, ['APIConnectionTimeoutError']],
  [INTERRUPTED, ['APIConnectionError', 'StripeConnectionError', 'StripeAPIError']],
  [CANCELLED, ['APIUserAbortError', 'RequestAbortedError']],
);

export function recogniseSdkResponse(error: object): FullVerdict | undefined {
  const answer = responseIn(error);
  const status = answer?.status;
  const names = namesOf(error);
  // It retries by itself, and keeps only the last error.
  if (names.includes('ElasticsearchClientError') && names.some((name) => /Connections?Error$/.test(name)))
    return INTERRUPTED;
  // A 5xx keeps its unknown delivery, whatever it calls itself.
  if (status === undefined || status >= 500) return undefined;
  const found = read(error, '$metadata')
    ? (byAwsName(readText(error, 'name')) ?? classifyCancellation(error))
    : firstFound([...apiCodesOf(error), googleReasonOf(error)], byApiCode);
  return found === THROTTLED
    ? withRetryAfter(found, classifyResponse(429, answer?.headers, error).retryAfterMs)
    : found;
}

export function recogniseSdkFailure(error: object): FullVerdict | undefined {
  return firstFound(namesOf(error), byClass);
}
