import { type Duration, toMilliseconds } from '../../../platform/src/internal.js';
import type { Delivery } from '../verdict/verdict.js';
import { AppException, type AppExceptionOptions } from './app.exception.js';
import { brand } from './brand.js';

/** What a `SystemException` and its subclasses accept. */
export interface SystemExceptionOptions extends AppExceptionOptions {
  /** Whether another attempt may help. Default: what the cause says, else what the class says. */
  readonly retryable?: boolean;
  /** Whether the work may have been done. Default: what the cause says, else `'unknown'`. */
  readonly delivery?: Delivery;
  /** How long to wait before trying again. It sets the delay of a retry, and the response's `Retry-After`. */
  readonly retryAfter?: Duration;
  /** What the client reads. Default: a fixed text. */
  readonly publicMessage?: string;
}

/** Something that the app depends on failed. Status 500 or any 5xx; the message goes to the log only. */
export class SystemException extends AppException {
  readonly retryable: boolean | undefined;
  readonly delivery: Delivery | undefined;
  readonly retryAfterMs: number | undefined;
  readonly publicMessage: string | undefined;

  constructor(code: string, message: string, options: SystemExceptionOptions = {}) {
    super(code, message, options);
    this.retryable = options.retryable;
    this.delivery = options.delivery;
    this.retryAfterMs = toMilliseconds(options.retryAfter);
    this.publicMessage = options.publicMessage;
  }
}

/** A database, cache or broker failed. Status 503 and retryable by default. */
export class InfrastructureException extends SystemException {
  protected static override readonly defaultStatus: number = 503;
}

/** Time ran out. Status 504 and code `TIMEOUT` by default. */
export class TimeoutException extends SystemException {
  protected static override readonly defaultStatus: number = 504;

  constructor(code = 'TIMEOUT', message = 'The call timed out', options?: SystemExceptionOptions) {
    super(code, message, options);
  }
}

brand({ SystemException, InfrastructureException, TimeoutException });
