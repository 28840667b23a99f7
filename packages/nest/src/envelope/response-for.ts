import {
  AppException,
  BusinessException,
  RateLimitedException,
  SystemException,
} from '../../../core/src/index.js';
import {
  type Category,
  frameworkStatusOf,
  type FullVerdict,
  nestStatusOf,
  transportPayloadOf,
} from '../../../errors/src/internal.js';
import { callMethod, read, readText, toMilliseconds } from '../../../platform/src/internal.js';
import { isMessageEnvelope } from './envelope.js';
import { responseForFramework, statusName } from './framework-response.js';
import { responseInGrpcError } from './grpc-response.js';
import {
  isStatusIn,
  type ResponseDraft,
  STANDARD_ERRORS,
  type StandardCode,
  standardResponse,
} from './standard-responses.js';

const CODE_BY_CATEGORY: Readonly<Record<Category, StandardCode>> = {
  timeout: 'TIMEOUT',
  unavailable: 'SERVICE_UNAVAILABLE',
  'transaction-conflict': 'SERVICE_UNAVAILABLE',
  upstream: 'UPSTREAM_ERROR',
  constraint: 'CONFLICT',
  'invalid-input': 'VALIDATION_ERROR',
  'control-flow': 'INTERNAL_ERROR',
  'missing-row': 'NOT_FOUND',
  'aborted-transaction': 'INTERNAL_ERROR',
  other: 'INTERNAL_ERROR',
  unrecognised: 'INTERNAL_ERROR',
};

/** What Nest throws in a gateway or a microservice when a guard says no. */
const GUARD_REJECTION = 'Forbidden resource';

/** Chooses the status and code. An exception that has its own keeps them; any other gets those of its verdict. */
export function responseFor(error: unknown, verdict: FullVerdict): ResponseDraft {
  const usual = chosenResponseFor(error, verdict) ?? standardResponse(CODE_BY_CATEGORY[verdict.category]);
  const { status = usual.status, code, message } = verdict.answer ?? {};
  if (status === usual.status && code === undefined) return { ...usual, message: message ?? usual.message };
  return { status, code: code ?? statusName(status), message };
}

function chosenResponseFor(error: unknown, verdict: FullVerdict): ResponseDraft | undefined {
  if (error instanceof AppException)
    return responseForAppException(error) ?? standardResponse('INTERNAL_ERROR');

  const nestStatus = nestStatusOf(error);
  if (nestStatus !== undefined)
    return responseForFramework(nestStatus, callMethod(error, 'getResponse'), error);

  const parserStatus = frameworkStatusOf(error);
  if (parserStatus !== undefined) {
    const message = read(error, 'expose') === false ? undefined : readText(error, 'message');
    return responseForFramework(parserStatus, message);
  }

  const payload = transportPayloadOf(error);
  if (payload !== undefined) return responseForFramework(payload === GUARD_REJECTION ? 403 : 400, payload);

  // One of our own microservices has already decided what may be shown.
  const overGrpc = responseInGrpcError(error);
  if (overGrpc) return { ...overGrpc, retryAfterMs: verdict.retryAfterMs };
  if (!isMessageEnvelope(error)) return undefined;
  const { statusCode: status, code, message, details } = error;
  return { status, code, message, details, retryAfterMs: verdict.retryAfterMs };
}

/** `undefined` for a bug, and for a status that the class cannot have. */
function responseForAppException(error: AppException): ResponseDraft | undefined {
  const { status } = error;
  if (!isStatusIn(status, 400, 599)) return undefined;
  const code = readText(error, 'code') || statusName(status);

  if (error instanceof BusinessException) {
    const message = readText(error, 'message');
    const wording =
      message === STANDARD_ERRORS.VALIDATION_ERROR.message ? { stockMessage: message } : { message };
    const more = {
      details: read(error, 'details'),
      retryAfterMs: toMilliseconds(read(error, 'retryAfterMs')),
    };
    return status < 500 ? { status, code, ...wording, ...more } : undefined;
  }
  if (!(error instanceof SystemException) || (status < 500 && !(error instanceof RateLimitedException)))
    return undefined;
  return {
    status,
    code,
    message: readText(error, 'publicMessage'),
    retryAfterMs: toMilliseconds(error.retryAfterMs),
  };
}
