import { AppException } from './app.exception.js';
import { brand } from './brand.js';

/** A bug. It is answered 500, and is never retried or hidden by a fallback. */
export class ProgrammingException extends AppException {
  constructor(message: string, options: { readonly cause?: unknown } = {}) {
    super('INTERNAL_ERROR', message, { cause: options.cause });
  }
}

/** A wrong option. The message names the place and the fix. */
export class ConfigurationError extends ProgrammingException {}

brand({ ProgrammingException, ConfigurationError });
