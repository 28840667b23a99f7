import { STATUS_CODES } from 'node:http';

/** The library's own codes, with their status and fixed text. */
export const STANDARD_ERRORS = {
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

/** One of the library's own codes. */
export type StandardCode = keyof typeof STANDARD_ERRORS;

/** The response to a failure, before its text is chosen. With no `message`, a fixed text stands in. */
export interface ResponseDraft {
  readonly status: number;
  readonly code: string;
  readonly message?: string;
  /** The framework's own words, which are kept unless the app has a text for the code. */
  readonly stockMessage?: string;
  readonly details?: unknown;
  readonly retryAfterMs?: number;
}

export function standardResponse(code: StandardCode): ResponseDraft {
  return { code, status: STANDARD_ERRORS[code].status };
}

const CODE_BY_STATUS: Readonly<Record<number, StandardCode>> = {
  502: 'UPSTREAM_ERROR',
  503: 'SERVICE_UNAVAILABLE',
  504: 'TIMEOUT',
};

/** The draft's own message, else the app's text for its code, else ours. */
export function messageOf(
  { status, code, message, stockMessage }: ResponseDraft,
  texts: ReadonlyMap<string, string>,
): string {
  const chosen = message ?? texts.get(code) ?? stockMessage;
  if (chosen !== undefined) return chosen;
  if (Object.hasOwn(STANDARD_ERRORS, code)) return STANDARD_ERRORS[code as StandardCode].message;
  if (status < 500) return STATUS_CODES[status] ?? code;
  const nearest = CODE_BY_STATUS[status] ?? 'INTERNAL_ERROR';
  return texts.get(nearest) ?? STANDARD_ERRORS[nearest].message;
}

export function isStatusIn(status: unknown, lowest: number, highest: number): status is number {
  return typeof status === 'number' && Number.isInteger(status) && status >= lowest && status <= highest;
}
