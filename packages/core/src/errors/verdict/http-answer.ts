import { table } from './table.js';
import { callMethod, read } from './thrown-value.js';
import { type FullVerdict, withRetryAfter } from './verdict.js';
import { BAD_ANSWER, DECLINED, INTERRUPTED, THROTTLED, TURNED_AWAY } from './verdicts.js';

const byStatus = table<number>(
  [TURNED_AWAY, [421, 425]],
  // A server that answers 408 may go on working.
  [INTERRUPTED, [408]],
  [THROTTLED, [429]],
  // A proxy also sends 503 when a connection breaks mid-request, so it proves no rejection.
  [INTERRUPTED, [500, 502, 503, 504]],
  // Cloudflare's origin errors, and the "overloaded" of several APIs.
  [INTERRUPTED, [520, 521, 522, 523, 524, 529]],
);

/** What a dependency's HTTP answer says, by its status and headers. */
export function judgeAnswer(status: number, headers: unknown): FullVerdict {
  const waitMs = retryAfterMs(headers);
  // GitHub and others answer 403 to a caller that is too quick.
  const isThrottled = status === 403 && waitMs !== undefined;
  const base = isThrottled
    ? THROTTLED
    : (byStatus(status) ?? (status >= 400 && status < 500 ? DECLINED : BAD_ANSWER));
  const verdict = withRetryAfter(base, waitMs);
  const advice = header(headers, 'x-should-retry') ?? header(headers, 'stripe-should-retry');
  return advice?.toLowerCase() === 'false'
    ? { ...verdict, decision: 'NON_RETRYABLE', isFinal: true }
    : verdict;
}

const DECIMAL = /^\d{1,15}(\.\d+)?$/;
// `Date.parse` alone would find a date in "-1" or "soon 5".
const HTTP_DATE = /^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? .+ \d\d:\d\d:\d\d /;

function retryAfterMs(headers: unknown): number | undefined {
  const exact = header(headers, 'retry-after-ms') ?? '';
  if (DECIMAL.test(exact)) return Number(exact);

  const value = header(headers, 'retry-after') ?? '';
  if (DECIMAL.test(value)) return Math.round(Number(value) * 1_000);

  const until = parseHttpDate(value);
  // The server's own clock, where it tells it, so that a skewed clock here changes nothing.
  const from = parseHttpDate(header(headers, 'date') ?? '') ?? Date.now();
  return until === undefined ? undefined : Math.max(0, until - from);
}

function parseHttpDate(text: string): number | undefined {
  if (!HTTP_DATE.test(text)) return undefined;
  // The asctime form names no zone, and means GMT.
  const time = Date.parse(/ \d{4}$/.test(text) ? `${text} GMT` : text);
  return Number.isNaN(time) ? undefined : time;
}

function header(headers: unknown, name: string): string | undefined {
  const value = callMethod(headers, 'get', name) ?? read(headers, name);
  return typeof value === 'string' || typeof value === 'number'
    ? String(value).slice(0, 100).trim()
    : undefined;
}
