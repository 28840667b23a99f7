import { callMethod, isObject, read, readInteger, readText } from '../../../platform/src/internal.js';
import { header, retryAfterMs } from '../verdict/headers.js';
import { table } from '../verdict/table.js';
import { type FullVerdict, withRetryAfter } from '../verdict/verdict.js';
import {
  ERROR_RESPONSE,
  BAD_RESULT,
  CANCELLED,
  CONFLICTED,
  DECLINED,
  INTERRUPTED,
  THROTTLED,
  TIMED_OUT,
  UNREACHABLE,
} from '../verdict/verdicts.js';

const Status = {
  CANCELLED: 1,
  UNKNOWN: 2,
  INVALID_ARGUMENT: 3,
  DEADLINE_EXCEEDED: 4,
  NOT_FOUND: 5,
  ALREADY_EXISTS: 6,
  PERMISSION_DENIED: 7,
  RESOURCE_EXHAUSTED: 8,
  FAILED_PRECONDITION: 9,
  ABORTED: 10,
  OUT_OF_RANGE: 11,
  UNIMPLEMENTED: 12,
  INTERNAL: 13,
  UNAVAILABLE: 14,
  DATA_LOSS: 15,
  UNAUTHENTICATED: 16,
} as const;

// prettier-ignore
const byStatus = table<number>(
  [CANCELLED, [Status.CANCELLED]],
  [TIMED_OUT, [Status.DEADLINE_EXCEEDED]],
  [INTERRUPTED, [Status.UNAVAILABLE, Status.INTERNAL]],
  [THROTTLED, [Status.RESOURCE_EXHAUSTED]],
  [CONFLICTED, [Status.ABORTED]],
  [ERROR_RESPONSE, [Status.UNKNOWN, Status.UNIMPLEMENTED, Status.DATA_LOSS]],
  [DECLINED, [Status.INVALID_ARGUMENT, Status.NOT_FOUND, Status.ALREADY_EXISTS, Status.PERMISSION_DENIED,
    Status.FAILED_PRECONDITION, Status.OUT_OF_RANGE, Status.UNAUTHENTICATED]],
);

/** As grpc-js, Go and C++ word it, and then Java and .NET. */
const TOO_LARGE = /larger than|exceeds (the )?maximum/;
const NEVER_CONNECTED = /^(No connection established|Name resolution failed)/;

export function recogniseGrpc(error: object): FullVerdict | undefined {
  const details = readText(error, 'details');
  if (details === undefined || !isObject(read(error, 'metadata'))) return undefined;
  const status = readInteger(error, 'code');
  const headers = callMethod(read(error, 'metadata'), 'getMap');
  // A server can pass on these words from a call of its own, but then its headers come with them.
  const hasHeaders = Object.keys(headers ?? {}).length > 0;
  if (status === Status.UNAVAILABLE && NEVER_CONNECTED.test(details) && !hasHeaders) return UNREACHABLE;
  // The client gives this status to a response that is too large, or a stream that was reset, after the work was done.
  if (status === Status.RESOURCE_EXHAUSTED && TOO_LARGE.test(details)) return BAD_RESULT;
  if (status === Status.RESOURCE_EXHAUSTED && details.startsWith('Bandwidth exhausted')) return INTERRUPTED;
  const usual = byStatus(status);
  const pushback = Number(header(headers, 'grpc-retry-pushback-ms'));
  const found = usual && withRetryAfter(usual, pushback >= 0 ? pushback : retryAfterMs(headers));
  const isFinal = header(headers, 'x-should-retry') === 'false' || pushback < 0;
  return found && isFinal ? { ...found, decision: 'NON_RETRYABLE', isFinal } : found;
}
