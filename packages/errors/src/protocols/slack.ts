import { read, readText } from '../../../platform/src/internal.js';
import { table } from '../verdict/table.js';
import { type FullVerdict, withRetryAfter } from '../verdict/verdict.js';
import { DECLINED, INTERRUPTED, LOCKED_OUT, THROTTLED } from '../verdict/verdicts.js';

/** Slack responds with status 200 and one of these codes. Any other code is a rejection of this request. */
// prettier-ignore
const byWord = table<string>(
  [THROTTLED, ['ratelimited', 'rate_limited']],
  [INTERRUPTED, ['internal_error', 'fatal_error', 'service_unavailable', 'request_timeout']],
  [{ ...LOCKED_OUT, category: 'upstream' }, ['invalid_auth', 'not_authed', 'account_inactive', 'token_expired',
    'token_revoked', 'missing_scope']],
);

/** What the SDK throws, with no code, once its own retries are used up. */
const GAVE_UP = /^A rate limit was exceeded \(url: .*, retry-after: (\d+)\)$/;

export function recogniseSlack(error: object): FullVerdict | undefined {
  const code = readText(error, 'code');
  if (code === 'slack_webapi_platform_error') return byWord(readText(error, 'data', 'error')) ?? DECLINED;
  const seconds =
    code === 'slack_webapi_rate_limited_error'
      ? read(error, 'retryAfter')
      : GAVE_UP.exec(readText(error, 'message') ?? '')?.[1];
  return Number(seconds) >= 0 ? withRetryAfter(THROTTLED, Number(seconds) * 1_000) : undefined;
}
