import { HttpException } from '@nestjs/common';
import { AppException, failureContext } from '../../../core/src/index.js';
import { REQUEST_ID_HEADER } from '../../../core/src/internal.js';
import {
  carriesResponse,
  frameworkStatusOf,
  nestStatusOf,
  toPlainJson,
} from '../../../errors/src/internal.js';
import {
  callMethod,
  isObject,
  read,
  readInteger,
  readText,
  unlessThrown,
} from '../../../platform/src/internal.js';
import { nestResponseTo } from '../compat/exceptions-handler.js';
import { type Answer, isMessageEnvelope, retryHeadersOf } from '../envelope/envelope.js';
import type { FailureReporter } from '../envelope/failure-reporter.js';
import { statusName } from '../envelope/framework-response.js';
import { isStatusIn, messageOf } from '../envelope/standard-responses.js';
import type { HttpExchange } from '../request/http-exchange.js';
import { sendAnswer } from './send-answer.js';

const JSON_TYPE = 'application/json; charset=utf-8';
const PROBLEM_TYPE = 'application/problem+json; charset=utf-8';

export function reportOverHttp(error: unknown, exchange: HttpExchange, reporter: FailureReporter): Answer {
  return reporter.report(error, { scope: exchange, label: exchange.label, hungUp: exchange.hungUp });
}

/** Reports a failure and sends its response. */
export function respondOverHttp(thrown: unknown, exchange: HttpExchange, reporter: FailureReporter): void {
  const headers = { 'content-type': JSON_TYPE, [REQUEST_ID_HEADER]: exchange.id };
  const healthReport = healthReportIn(thrown);
  if (healthReport) return sendAnswer(exchange, { status: 503, headers, body: JSON.stringify(healthReport) });

  const { format } = reporter.options;
  const error = asMiddlewareRejection(thrown, exchange) ?? thrown;
  const answer = reportOverHttp(error, exchange, reporter);
  const nests = format === 'nest' ? unlessThrown(() => nestAnswerTo(error)) : undefined;
  sendAnswer(exchange, {
    status: nests?.status ?? answer.status,
    headers: {
      ...headers,
      ...retryHeadersOf(answer),
      ...(format === 'problem' && { 'content-type': PROBLEM_TYPE }),
    },
    body: nests?.text ?? JSON.stringify(reporter.bodyOf(answer, thrown, exchange.frameworkRequest)),
  });
}

/** `undefined` for what Nest would not know, or could not send. */
function nestAnswerTo(error: unknown): { readonly status: number; readonly text: string } | undefined {
  if (!(error instanceof HttpException) && frameworkStatusOf(error) === undefined) return undefined;
  const { status, body } = nestResponseTo(error);
  return isStatusIn(status, 200, 599) ? { status, text: JSON.stringify(body) } : undefined;
}

/**
 * Middleware and plugins reject a request with an error that has a status, and some HTTP clients throw similar ones.
 * A middleware's error comes before the handler, holds no response, and has a status that no dependency returned.
 */
function asMiddlewareRejection(error: unknown, exchange: HttpExchange): HttpException | undefined {
  const isKnown =
    error instanceof AppException || (nestStatusOf(error) ?? frameworkStatusOf(error)) !== undefined;
  if (exchange.hasReachedHandler || isKnown || carriesResponse(error) || isMessageEnvelope(error))
    return undefined;
  const status =
    readInteger(error, 'status') ??
    readInteger(error, 'statusCode') ??
    readInteger(error, 'output', 'statusCode');
  if (!isStatusIn(status, 400, 599) || exchange.wasAnswered(status) || failureContext(error))
    return undefined;
  const message = status < 500 ? readText(error, 'message') : undefined;
  return new HttpException(message || messageOf({ status, code: statusName(status) }, new Map()), status, {
    cause: error,
  });
}

/** Terminus throws its report, which probes read and which it has logged already. */
function healthReportIn(error: unknown): unknown {
  const body = callMethod(error, 'getStatus') === 503 ? callMethod(error, 'getResponse') : undefined;
  const isReport =
    /^(error|shutting_down)$/.test(readText(body, 'status') ?? '') &&
    isObject(read(body, 'details')) &&
    isObject(read(body, 'info'));
  return isReport ? toPlainJson(body) : undefined;
}
