import { type ValidationError, ValidationPipe, type ValidationPipeOptions } from '@nestjs/common';
import { ValidationException } from '../../../core/src/index.js';
import { firstViolations, type SchemaIssue, violationsOf } from './violations.js';

/** The `exceptionFactory` for your own `ValidationPipe` or `StandardSchemaValidationPipe`. It reports each fault with its full field path. */
export function validationExceptionFactory(
  errors: readonly (ValidationError | SchemaIssue)[],
): ValidationException {
  return new ValidationException(undefined, undefined, { details: firstViolations(violationsOf(errors)) });
}

export function createValidationPipe(options: ValidationPipeOptions): ValidationPipe {
  const { errorHttpStatusCode: status, disableErrorMessages } = options;
  return new ValidationPipe({
    exceptionFactory(errors: ValidationError[]) {
      const details = disableErrorMessages ? undefined : firstViolations(violationsOf(errors));
      return new ValidationException(undefined, undefined, { status, details });
    },
    ...options,
  });
}
