import { BusinessException } from '../../../core/src/index.js';

/** What `@Idempotent` can answer by itself. */
export const IDEMPOTENCY_ERRORS = {
  IDEMPOTENCY_KEY_INVALID: { status: 400, message: 'The Idempotency-Key is not valid' },
  IDEMPOTENCY_KEY_IN_USE: { status: 409, message: 'The first request with this key is still running' },
  IDEMPOTENCY_OUTCOME_UNKNOWN: {
    status: 409,
    message: 'It is not known what became of the first request with this key',
  },
  IDEMPOTENCY_NOT_REPLAYABLE: {
    status: 409,
    message: 'The first request with this key has ended, and its answer was not kept',
  },
  IDEMPOTENCY_KEY_REUSED: { status: 422, message: 'This key was already used for another request' },
  IDEMPOTENCY_OTHER_CALLER: {
    status: 422,
    message: 'This key was already used by another caller; do not send the same work under a new key',
  },
  IDEMPOTENCY_TOO_MANY_KEYS: { status: 429, message: 'Too many idempotency keys are in use' },
} as const;

export type KeyErrorCode = keyof typeof IDEMPOTENCY_ERRORS;

export function keyError(
  code: KeyErrorCode,
  message: string = IDEMPOTENCY_ERRORS[code].message,
): BusinessException {
  const error = new BusinessException(code, message, { status: IDEMPOTENCY_ERRORS[code].status });
  return Object.assign(error, code === 'IDEMPOTENCY_KEY_IN_USE' && { retryAfterMs: 1_000 });
}
