import { brand } from './brand.js';
import { SystemException, type SystemExceptionOptions } from './system.exception.js';

/** A policy refused the call, so the method did not run. */
export abstract class RefusalException extends SystemException {
  protected static override readonly defaultStatus: number = 503;
}

/** The circuit is open, so the method did not run. Status 503 and code `CIRCUIT_OPEN` by default. */
export class CircuitOpenException extends RefusalException {
  constructor(code = 'CIRCUIT_OPEN', message = 'The circuit is open', options?: SystemExceptionOptions) {
    super(code, message, { retryAfter: '1s', ...options });
  }
}

/** The bulkhead had no room, so the method did not run. Status 503 and code `SERVICE_BUSY` by default. */
export class BulkheadFullException extends RefusalException {
  constructor(code = 'SERVICE_BUSY', message = 'The bulkhead is full', options?: SystemExceptionOptions) {
    super(code, message, { retryAfter: '1s', ...options });
  }
}

/** A rate limit was reached, so the method did not run. Status 429 and code `RATE_LIMITED` by default. */
export class RateLimitedException extends RefusalException {
  protected static override readonly defaultStatus: number = 429;

  constructor(
    code = 'RATE_LIMITED',
    message = 'The rate limit was reached',
    options?: SystemExceptionOptions,
  ) {
    super(code, message, { retryAfter: '1s', ...options });
  }
}

brand({ RefusalException, CircuitOpenException, BulkheadFullException, RateLimitedException });
