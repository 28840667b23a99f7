// Errors that come in the body or the stream of a response whose status was 200. Work has begun by then.
import { firstFound, namesOf, read, readText } from '../../../platform/src/internal.js';
import { waitInBody } from '../verdict/body-wait.js';
import { classifyResponse } from '../verdict/http-answer.js';
import { table } from '../verdict/table.js';
import { type FullVerdict, isRetryable, withRetryAfter } from '../verdict/verdict.js';
import { DECLINED, INTERRUPTED, THROTTLED, TIMED_OUT } from '../verdict/verdicts.js';
import { responseIn } from './http.js';
import { apiCodesOf, byApiCode, byAwsName } from './sdk.js';

/** The `type` or `code` that a model's provider gives. */
// prettier-ignore
const byStreamedType = table<string>(
  [INTERRUPTED, ['overloaded_error', 'api_error', 'server_error', 'rate_limit_error', 'rate_limit_exceeded',
    'server_is_overloaded', 'service_unavailable_error']],
  [TIMED_OUT, ['timeout_error']],
  [DECLINED, ['invalid_request_error', 'request_too_large']],
);

/** Gateways such as OpenRouter give the status that they would have sent as the `code`. */
function statusCodeOf(error: object): number | undefined {
  const code = read(error, 'code') ?? read(error, 'error', 'error', 'code');
  return (typeof code === 'number' || typeof code === 'string') && /^[45]\d\d$/.test(String(code))
    ? Number(code)
    : undefined;
}

function classifyModelError(error: object): FullVerdict | undefined {
  const [codes, status] = [apiCodesOf(error), statusCodeOf(error)];
  return (
    firstFound(codes, byApiCode) ??
    (status === undefined ? undefined : classifyResponse(status, undefined)) ??
    firstFound(codes, byStreamedType)
  );
}

/** The `ai` SDK hands on a provider's error as data. Other data has such codes too, so only an outage is read from it. */
function classifyErrorData(error: object): FullVerdict | undefined {
  const isData = !namesOf(error).includes('Error') && readText(error, 'message') !== undefined;
  if (!isData || statusCodeOf(error) === 500) return undefined;
  const found = classifyModelError(error);
  return found && isRetryable(found) ? found : undefined;
}

/** An event stream of the AWS SDK, such as Bedrock's. */
function classifyAwsEvent(error: object): FullVerdict | undefined {
  return (
    byAwsName(readText(error, 'name')) ?? (readText(error, '$fault') === 'server' ? INTERRUPTED : undefined)
  );
}

/** How GitHub's and Shopify's GraphQL APIs ask for fewer calls. */
function classifyGraphql(error: object): FullVerdict | undefined {
  const first = read(error, 'response', 'errors', 0);
  const isThrottled =
    readText(first, 'type') === 'RATE_LIMITED' || readText(first, 'extensions', 'code') === 'THROTTLED';
  return isThrottled ? THROTTLED : undefined;
}

function classifyBySource(error: object): FullVerdict | undefined {
  if (namesOf(error).includes('APIError')) return classifyModelError(error);
  if (read(error, '$fault')) return classifyAwsEvent(error);
  return classifyGraphql(error) ?? classifyErrorData(error);
}

export function recogniseInsideSuccess(error: object): FullVerdict | undefined {
  const found = responseIn(error) ? undefined : classifyBySource(error);
  return (
    found &&
    withRetryAfter({ ...found, delivery: 'unknown' }, isRetryable(found) ? waitInBody(error) : undefined)
  );
}
