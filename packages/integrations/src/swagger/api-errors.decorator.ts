import { applyDecorators } from '@nestjs/common';
import { ApiExtension } from '@nestjs/swagger';
import {
  type DeclaredError,
  ProgrammingException,
  STANDARD_ERRORS,
  type StandardCode,
} from '../../../module/src/index.js';

/** One extension per code, so that a class's and a method's add up. */
export const CODE_EXTENSION = 'x-error-code-';

export interface DocumentedError {
  readonly code: string;
  readonly status: number;
  readonly message: string | undefined;
}

function documented(error: DeclaredError | StandardCode): DocumentedError {
  if (typeof error !== 'string') {
    return {
      code: error.code,
      status: error.status,
      message: typeof error.message === 'string' ? error.message : undefined,
    };
  }
  if (Object.hasOwn(STANDARD_ERRORS, error)) return { code: error, ...STANDARD_ERRORS[error] };
  throw new ProgrammingException(
    `@ApiErrors: "${error}" is not one of the library's codes; pass its entry from defineErrors().`,
  );
}

/** Lists the codes that a route or a controller can respond with. `addErrorResponses` puts them in the document. */
export function ApiErrors(
  ...errors: readonly (DeclaredError | StandardCode)[]
): MethodDecorator & ClassDecorator {
  return applyDecorators(
    ...errors.map(documented).map((error) => ApiExtension(CODE_EXTENSION + error.code, error)),
  );
}
