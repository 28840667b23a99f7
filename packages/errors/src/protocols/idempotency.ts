// How a server answers a request whose idempotency key it has seen.
import { firstFound, read, readInteger, readText } from '../../../platform/src/internal.js';
import { AppException } from '../exceptions/app.exception.js';
import { header, retryAfterMs } from '../verdict/headers.js';
import { table } from '../verdict/table.js';
import { causeChain } from '../verdict/thrown-value.js';
import { type FullVerdict, withRetryAfter } from '../verdict/verdict.js';
import { BAD_RESULT, INTERRUPTED } from '../verdict/verdicts.js';
import { responseIn } from './http.js';

/** The first request is still running, so the dependency is healthy. */
export const KEY_IN_USE: FullVerdict = {
  ...INTERRUPTED,
  decision: 'RETRY_WITH_DELAY',
  countsAgainstBreaker: false,
};

const byCode = table<string>(
  [KEY_IN_USE, ['IDEMPOTENCY_KEY_IN_USE', 'idempotency_key_in_use']],
  [{ ...BAD_RESULT, isFinal: true }, ['IDEMPOTENCY_OUTCOME_UNKNOWN', 'IDEMPOTENCY_NOT_REPLAYABLE']],
);

const BODY_PATHS = [['body'], ['response', 'data'], ['response', 'body'], []] as const;

const isOwn = (error: unknown): boolean =>
  error instanceof AppException || read(error, 'getResponse') !== undefined;

function conflictIn(error: unknown): { readonly headers: unknown; readonly bodies: unknown[] } | undefined {
  const { status, headers } = responseIn(error) ?? {};
  const upstreamStatus = readInteger(error, 'upstreamStatus');
  // One of the app's own exceptions has a status too.
  if ((upstreamStatus ?? status) !== 409 || (!upstreamStatus && isOwn(error))) return undefined;
  // In our envelope, the fields are under `error`.
  const bodies = BODY_PATHS.flatMap((path) => [read(error, ...path, 'error'), read(error, ...path)]);
  return { headers: upstreamStatus ? read(error, 'headers') : headers, bodies };
}

/** By the code in the body, which needs no knowledge of what was sent. */
export function recogniseKeyConflict(error: object): FullVerdict | undefined {
  const { bodies = [], headers } = conflictIn(error) ?? {};
  const found = firstFound(bodies, (body) => byCode(readText(body, 'code')));
  return found && withRetryAfter(found, retryAfterMs(headers));
}

/** A 409 for a repeated request means that its key is in use, unless it replays the first response or has another error code. */
export function mayMeanKeyInUse(error: unknown): boolean {
  const conflict = firstFound(causeChain(error), conflictIn);
  if (!conflict || header(conflict.headers, 'idempotent-replayed') === 'true') return false;
  return !conflict.bodies.some((body) => readText(body, 'request_id') && readText(body, 'timestamp'));
}
