import { AppException } from './app.exception.js';
import { brand } from './brand.js';

/** A bug. It is answered 500, and is never retried or hidden by a fallback. */
export class ProgrammingException extends AppException {
  static {
    brand(this, 'ProgrammingException');
  }

  constructor(message: string, options: { readonly cause?: unknown } = {}) {
    super('INTERNAL_ERROR', message, { cause: options.cause });
  }
}
