import { waitInBody } from './body-wait.js';
import { header, resetMs, retryAfterMs } from './headers.js';
import { table } from './table.js';
import { type FullVerdict, withRetryAfter } from './verdict.js';
import { ERROR_RESPONSE, DECLINED, INTERRUPTED, THROTTLED, REJECTED_FOR_NOW } from './verdicts.js';

const byStatus = table<number>(
  [REJECTED_FOR_NOW, [421, 425]],
  // A server that answers 408 may go on working.
  [INTERRUPTED, [408]],
  [THROTTLED, [429]],
  // A proxy also sends 503 when a connection breaks mid-request, so it proves no rejection.
  [INTERRUPTED, [500, 502, 503, 504]],
  // Cloudflare's origin errors, and the "overloaded" of several APIs.
  [INTERRUPTED, [520, 521, 522, 523, 524, 529]],
);

/** Classifies a dependency's HTTP response by its status and headers. */
export function classifyResponse(status: number, headers: unknown, error?: unknown): FullVerdict {
  const waitMs =
    retryAfterMs(headers) ??
    (status === 403 || status === 429 ? resetMs(headers) : undefined) ??
    (status === 429 || status === 503 ? waitInBody(error) : undefined);
  // GitHub and others answer 403 to a caller that is too quick.
  const isThrottled = status === 403 && waitMs !== undefined;
  const base = isThrottled
    ? THROTTLED
    : (byStatus(status) ?? (status >= 400 && status < 500 ? DECLINED : ERROR_RESPONSE));
  const verdict = withRetryAfter(base, waitMs);
  const advice = header(headers, 'x-should-retry') ?? header(headers, 'stripe-should-retry');
  return advice?.toLowerCase() === 'false'
    ? { ...verdict, decision: 'NON_RETRYABLE', isFinal: true }
    : verdict;
}
