import { frameworkStatusOf } from '../../../core/src/classify/protocols/http.js';
import { callMethod, read, readText } from '../../../core/src/classify/thrown-value.js';
import { nestStatusOf } from '../../../core/src/classify/thrown-by-app.js';
import type { Category, Diagnosis } from '../../../core/src/classify/verdict.js';
import { AppException } from '../../../core/src/exceptions/app.exception.js';
import { BusinessException } from '../../../core/src/exceptions/business.exception.js';
import { RateLimitedException } from '../../../core/src/exceptions/refusal.exception.js';
import { SystemException } from '../../../core/src/exceptions/system.exception.js';
import { answerForFramework, statusName } from './framework-answer.js';
import {
  type Answer,
  fixedMessage,
  isStatusIn,
  type StandardCode,
  standardAnswer,
} from './standard-answers.js';

const CODE_BY_CATEGORY: Readonly<Record<Category, StandardCode>> = {
  timeout: 'TIMEOUT',
  unavailable: 'SERVICE_UNAVAILABLE',
  'transaction-conflict': 'SERVICE_UNAVAILABLE',
  upstream: 'UPSTREAM_ERROR',
  constraint: 'CONFLICT',
  'missing-row': 'NOT_FOUND',
  'aborted-transaction': 'INTERNAL_ERROR',
  other: 'INTERNAL_ERROR',
  unrecognised: 'INTERNAL_ERROR',
};

/** The envelope's table. What the app chose wins; anything else is answered by what `classify` makes of it. */
export function answerFor(error: unknown, diagnosis: Diagnosis): Answer {
  const usual = usualAnswerFor(error, diagnosis);
  const { status = usual.status, code, message } = diagnosis.answer ?? {};
  if (status === usual.status && code === undefined) return { ...usual, message: message ?? usual.message };

  const customCode = code ?? statusName(status);
  return { status, code: customCode, message: message ?? fixedMessage(customCode, status) };
}

function usualAnswerFor(error: unknown, diagnosis: Diagnosis): Answer {
  if (error instanceof AppException) return answerForOurs(error) ?? standardAnswer('INTERNAL_ERROR');

  const nestStatus = nestStatusOf(error);
  if (nestStatus !== undefined)
    return answerForFramework(nestStatus, callMethod(error, 'getResponse'), read(error, 'errorCode'));

  const ownStatus = frameworkStatusOf(error);
  if (ownStatus !== undefined) {
    return answerForFramework(
      ownStatus,
      read(error, 'expose') === false ? undefined : readText(error, 'message'),
      undefined,
    );
  }
  return standardAnswer(CODE_BY_CATEGORY[diagnosis.category]);
}

/** `undefined` for a bug, and for a status that the class cannot have. */
function answerForOurs(error: AppException): Answer | undefined {
  const { status } = error;
  if (!isStatusIn(status, 400, 599)) return undefined;
  const code = readText(error, 'code') || statusName(status);

  if (error instanceof BusinessException) {
    return status < 500
      ? { status, code, message: readText(error, 'message') ?? '', details: read(error, 'details') }
      : undefined;
  }
  if (!(error instanceof SystemException) || (status < 500 && !(error instanceof RateLimitedException)))
    return undefined;
  const message = readText(error, 'publicMessage') ?? fixedMessage(code, status);
  return { status, code, message, retryAfterMs: error.retryAfterMs };
}
