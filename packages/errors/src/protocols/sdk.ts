// Where an SDK's own code says more than the HTTP status does.
import { firstFound, table } from '../verdict/table.js';
import { namesOf, read, readText } from '../verdict/thrown-value.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  CANCELLED,
  CONFLICTED,
  DECLINED,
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

/** openai's and Stripe's `code`, and Google's `reason`. */
const byApiCode = table<string>(
  [{ ...LOCKED_OUT, category: 'upstream' }, ['insufficient_quota', 'billing_hard_limit_reached']],
  [THROTTLED, ['rate_limit', 'rateLimitExceeded', 'userRateLimitExceeded']],
);

/** The `type` of an error that comes inside a stream, after the status 200. Work has begun by then. */
// prettier-ignore
const byStreamedType = table<string>(
  [INTERRUPTED, ['overloaded_error', 'api_error', 'server_error', 'rate_limit_error', 'rate_limit_exceeded']],
  [TIMED_OUT, ['timeout_error']],
  [{ ...DECLINED, delivery: 'unknown' }, ['invalid_request_error', 'request_too_large']],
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
function apiCodesOf(error: object): (string | undefined)[] {
  return [error, read(error, 'error', 'error'), read(error, 'data', 'error')].flatMap((each) => [
    readText(each, 'code'),
    readText(each, 'type'),
  ]);
}

const googleReasonOf = (error: object): string | undefined =>
  readText(error, 'response', 'data', 'error', 'errors', 0, 'reason');

/** What openai, Anthropic, Stripe and Elasticsearch throw when there was no usable answer. */
const byClass = table<string>(
  [TIMED_OUT, ['APIConnectionTimeoutError']],
  [INTERRUPTED, ['APIConnectionError', 'StripeConnectionError', 'StripeAPIError']],
  [CANCELLED, ['APIUserAbortError', 'RequestAbortedError']],
);

export function recogniseSdkAnswer(error: object): FullVerdict | undefined {
  const status = answerIn(error)?.status;
  const names = namesOf(error);
  if (status === undefined && names.includes('APIError'))
    return firstFound(apiCodesOf(error), byStreamedType);
  // It retries by itself, and keeps only the last error.
  if (names.includes('ElasticsearchClientError') && names.some((name) => /Connections?Error$/.test(name)))
    return INTERRUPTED;
  // A 5xx keeps its unknown delivery, whatever it calls itself.
  if (status === undefined || status >= 500) return undefined;
  return read(error, '$metadata')
    ? (byAwsName(readText(error, 'name')) ?? classifyCancellation(error))
    : firstFound([...apiCodesOf(error), googleReasonOf(error)], byApiCode);
}

export function recogniseSdkFailure(error: object): FullVerdict | undefined {
  return firstFound(namesOf(error), byClass);
}
