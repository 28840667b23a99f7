import { STATUS_CODES } from 'node:http';

/** The library's own codes, with their status and fixed text. */
export const STANDARD_ANSWERS = {
  VALIDATION_ERROR: { status: 400, message: 'Validation failed' },
  NOT_FOUND: { status: 404, message: 'The resource does not exist' },
  CONFLICT: { status: 409, message: 'The request conflicts with existing data' },
  RATE_LIMITED: { status: 429, message: 'Too many requests' },
  INTERNAL_ERROR: { status: 500, message: 'Internal server error' },
  UPSTREAM_ERROR: { status: 502, message: 'A service that this request depends on failed' },
  SERVICE_UNAVAILABLE: { status: 503, message: 'The service is temporarily unavailable' },
  CIRCUIT_OPEN: { status: 503, message: 'The service is temporarily unavailable' },
  SERVICE_BUSY: { status: 503, message: 'The service is busy' },
  TIMEOUT: { status: 504, message: 'The request timed out' },
} as const;

export type StandardCode = keyof typeof STANDARD_ANSWERS;

/** What a client is told of a failure, on any transport. */
export interface Answer {
  readonly status: number;
  readonly code: string;
  readonly message: string;
  readonly details?: unknown;
  readonly retryAfterMs?: number;
  /** A retry here or further down gave up, so the client should not add its own. */
  readonly retriesSpent?: boolean;
}

export function standardAnswer(code: StandardCode): Answer {
  return { code, ...STANDARD_ANSWERS[code] };
}

const CODE_BY_STATUS: Readonly<Record<number, StandardCode>> = {
  429: 'RATE_LIMITED',
  502: 'UPSTREAM_ERROR',
  503: 'SERVICE_UNAVAILABLE',
  504: 'TIMEOUT',
};

/** The text for a failure whose own message must not be shown. */
export function fixedMessage(code: string, status: number): string {
  const known = Object.hasOwn(STANDARD_ANSWERS, code) ? (code as StandardCode) : CODE_BY_STATUS[status];
  if (known) return STANDARD_ANSWERS[known].message;
  return (status < 500 ? STATUS_CODES[status] : undefined) ?? STANDARD_ANSWERS.INTERNAL_ERROR.message;
}

export function isStatusIn(status: unknown, lowest: number, highest: number): status is number {
  return typeof status === 'number' && Number.isInteger(status) && status >= lowest && status <= highest;
}
