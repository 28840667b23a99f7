// The many ways in which an HTTP response says how long to wait.
import { callMethod, firstFound, read, toMilliseconds } from '../../../platform/src/internal.js';

const DECIMAL = /^\d{1,15}(\.\d+)?$/;
// `Date.parse` alone would find a date in "-1" or "soon 5".
const HTTP_DATE = /^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? .+ \d\d:\d\d:\d\d /;
const ISO_DATE = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/;
/** As seconds since 1970 it is in 2001, and as a wait it is 31 years. */
const EARLIEST_EPOCH = 1e9;

/** The header that says how much of an allowance is left, and the one that says when it is renewed. */
const ALLOWANCES: readonly (readonly [string, string])[] = [
  ['x-ratelimit-remaining', 'x-ratelimit-reset-after'],
  ...['x-ratelimit', 'x-rate-limit', 'ratelimit'].map(
    (name) => [`${name}-remaining`, `${name}-reset`] as const,
  ),
  ...['requests', 'tokens'].map(
    (unit) => [`x-ratelimit-remaining-${unit}`, `x-ratelimit-reset-${unit}`] as const,
  ),
  ...['requests', 'tokens', 'input-tokens', 'output-tokens'].map(
    (unit) => [`anthropic-ratelimit-${unit}-remaining`, `anthropic-ratelimit-${unit}-reset`] as const,
  ),
];

export function header(headers: unknown, name: string): string | undefined {
  const value = callMethod(headers, 'get', name) ?? read(headers, name);
  return typeof value === 'string' || typeof value === 'number'
    ? String(value).slice(0, 200).trim()
    : undefined;
}

export function retryAfterMs(headers: unknown): number | undefined {
  const exact = firstFound(['retry-after-ms', 'x-ms-retry-after-ms'], (name) => header(headers, name)) ?? '';
  if (DECIMAL.test(exact)) return Number(exact);
  const value = header(headers, 'retry-after') ?? '';
  return DECIMAL.test(value) ? Math.round(Number(value) * 1_000) : timeUntil(parseDate(value), headers);
}

/** The wait until every allowance that is used up has been renewed. */
export function resetMs(headers: unknown): number | undefined {
  const resets = new Map<string, string>();
  for (const [remaining, reset] of ALLOWANCES) {
    const value = header(headers, reset);
    if (header(headers, remaining) === '0' && value && !resets.has(remaining)) resets.set(remaining, value);
  }
  // The IETF's one header, in its drafts: `"default";r=0;t=30` and `remaining=0, reset=30`.
  const drafts =
    header(headers, 'ratelimit')?.matchAll(/\b(?:r|remaining)=0 *[;,] *(?:t|reset)=(\d+)/g) ?? [];
  const waits = [...resets.values(), ...[...drafts].map(([, seconds]) => seconds!)].flatMap(
    (value) => waitFor(value, headers) ?? [],
  );
  return waits.length > 0 ? Math.max(...waits) : undefined;
}

/** A reset is given as seconds to wait, as a time in seconds or milliseconds, as a date, or as in "6m0s". */
function waitFor(reset: string, headers: unknown): number | undefined {
  if (!DECIMAL.test(reset)) return timeUntil(parseDate(reset), headers) ?? toMilliseconds(reset);
  const number = Number(reset);
  if (number < EARLIEST_EPOCH) return Math.round(number * 1_000);
  return timeUntil(number < EARLIEST_EPOCH * 1_000 ? number * 1_000 : number, headers);
}

function timeUntil(time: number | undefined, headers: unknown): number | undefined {
  // The server's own clock, where it tells it, so that a skewed clock here changes nothing.
  const from = parseDate(header(headers, 'date') ?? '') ?? Date.now();
  return time === undefined ? undefined : Math.max(0, Math.round(time - from));
}

function parseDate(text: string): number | undefined {
  if (!HTTP_DATE.test(text) && !ISO_DATE.test(text)) return undefined;
  // The asctime form names no zone, and means GMT.
  const time = Date.parse(/ \d{4}$/.test(text) ? `${text} GMT` : text);
  return Number.isNaN(time) ? undefined : time;
}
