import { callMethod, read, readInteger, toMilliseconds } from '../../../platform/src/internal.js';
import { BusinessException } from '../exceptions/business.exception.js';
import { ProgrammingException } from '../exceptions/programming.exception.js';
import { RefusalException } from '../exceptions/refusal.exception.js';
import {
  InfrastructureException,
  SystemException,
  TimeoutException,
} from '../exceptions/system.exception.js';
import { UpstreamException } from '../exceptions/upstream.exception.js';
import { classifyResponse } from '../verdict/http-answer.js';
import { causeOf } from '../verdict/thrown-value.js';
import { DELIVERIES, type FullVerdict, isRetryable, withRetryAfter } from '../verdict/verdict.js';
import {
  BROKEN,
  BUG,
  BUSINESS,
  ERROR_RESPONSE,
  INTERRUPTED,
  REFUSED,
  TIMED_OUT,
} from '../verdict/verdicts.js';

/** The verdict of the exception's cause, where it has a recognised one. */
type ClassifyCause = () => FullVerdict | undefined;

/** The status of a Nest `HttpException`, which is known here by its shape. */
export function nestStatusOf(error: unknown): number | undefined {
  if (typeof read(error, 'getResponse') !== 'function') return undefined;
  const status = callMethod(error, 'getStatus');
  return typeof status === 'number' ? status : undefined;
}

/** A 5xx that the app made from nothing, as in `catch { throw new ServiceUnavailableException() }`. */
export function isBareServerError(error: unknown): boolean {
  const status = error instanceof SystemException ? error.status : (nestStatusOf(error) ?? 0);
  return status >= 500 && causeOf(error) === undefined && read(error, 'upstreamStatus') === undefined;
}

/** What an `RpcException` or `WsException` has for the client. An error in it is a cause, and not for them. */
export function transportPayloadOf(error: unknown): unknown {
  const payload = callMethod(error, 'getError');
  return read(payload, 'stack') === undefined ? (payload ?? undefined) : undefined;
}

/** Our exceptions and Nest's: the app chose the class, so the class decides the kind. */
export function recogniseThrownByApp(error: object, classifyCause: ClassifyCause): FullVerdict | undefined {
  if (error instanceof BusinessException) return BUSINESS;
  if (error instanceof ProgrammingException) return BUG;
  if (error instanceof SystemException) return applyOverrides(error, classifySystem(error, classifyCause));

  const status = nestStatusOf(error);
  if (status === undefined) return transportPayloadOf(error) === undefined ? undefined : BUSINESS;
  if (status < 500) return BUSINESS;
  return asSystem(classifyCause()) ?? ([502, 503, 504].includes(status) ? INTERRUPTED : BROKEN);
}

function asSystem(cause: FullVerdict | undefined): FullVerdict | undefined {
  return cause && { ...cause, kind: 'system', answer: undefined, isCausedBy: undefined };
}

function classifySystem(error: object, classifyCause: ClassifyCause): FullVerdict {
  if (error instanceof RefusalException) return REFUSED;
  const upstreamStatus = readInteger(error, 'upstreamStatus');
  if (upstreamStatus !== undefined) return classifyResponse(upstreamStatus, read(error, 'headers'), error);

  const cause = asSystem(classifyCause());
  // A timeout that wraps the abort it caused is still a timeout.
  if (error instanceof TimeoutException)
    return cause && isRetryable(cause) ? { ...cause, category: 'timeout' } : TIMED_OUT;
  if (cause) return cause;

  const byClass =
    error instanceof InfrastructureException
      ? INTERRUPTED
      : error instanceof UpstreamException
        ? ERROR_RESPONSE
        : BROKEN;
  const vouchedFor = read(error, 'retryable') === true && read(error, 'cause') === undefined;
  return vouchedFor ? { ...byClass, delivery: 'rejected' } : byClass;
}

function applyOverrides(error: object, base: FullVerdict): FullVerdict {
  const retryable = read(error, 'retryable');
  const delivery = read(error, 'delivery');
  const verdict = { ...base, delivery: DELIVERIES.find((each) => each === delivery) ?? base.delivery };
  if (retryable === false) verdict.decision = 'NON_RETRYABLE';
  if (retryable === true && !isRetryable(base)) verdict.decision = 'RETRYABLE';
  return withRetryAfter(verdict, toMilliseconds(read(error, 'retryAfterMs')) ?? base.retryAfterMs);
}
