import { AppException, type AppExceptionOptions } from './app.exception.js';
import { brand } from './brand.js';

/** The request cannot be granted. Status 400 or any 4xx; the client sees the message and details. */
export class BusinessException extends AppException {
  protected static override readonly defaultStatus: number = 400;
}

/** A business rule was broken. Status 422 by default. */
export class DomainException extends BusinessException {
  protected static override readonly defaultStatus: number = 422;
}

/** A use case failed. Status 400 by default; give 404 for something that is missing. */
export class ApplicationException extends BusinessException {}

/** The input is malformed. Status 400 and code `VALIDATION_ERROR` by default. */
export class ValidationException extends BusinessException {
  constructor(code = 'VALIDATION_ERROR', message = 'Validation failed', options?: AppExceptionOptions) {
    super(code, message, options);
  }
}

brand({ BusinessException, DomainException, ApplicationException, ValidationException });
