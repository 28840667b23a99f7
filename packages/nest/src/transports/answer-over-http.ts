import { callMethod, isObject, read, readText } from '../../../core/src/internal.js';
import { type Answer, httpBodyOf, retryHeadersOf } from '../errors/envelope.js';
import type { FailureReporter } from '../errors/failure-reporter.js';
import { toPlainJson } from '../log/plain-json.js';
import type { HttpExchange } from '../request/http-exchange.js';
import { REQUEST_ID_HEADER } from '../request/request-scope.js';
import { sendError } from './send-error.js';

const JSON_TYPE = 'application/json; charset=utf-8';
const PROBLEM_TYPE = 'application/problem+json; charset=utf-8';

export function reportOverHttp(error: unknown, exchange: HttpExchange, reporter: FailureReporter): Answer {
  return reporter.report(error, { scope: exchange, label: exchange.label, hungUp: exchange.hungUp });
}

/** Reports a failure and sends its envelope. */
export function answerOverHttp(error: unknown, exchange: HttpExchange, reporter: FailureReporter): void {
  const headers = { 'content-type': JSON_TYPE, [REQUEST_ID_HEADER]: exchange.id };
  const healthReport = healthReportIn(error);
  if (healthReport) return sendError(exchange, { status: 503, headers, body: JSON.stringify(healthReport) });

  const { format } = reporter.options;
  const answer = reportOverHttp(error, exchange, reporter);
  sendError(exchange, {
    status: answer.status,
    headers: {
      ...headers,
      ...retryHeadersOf(answer),
      ...(format === 'problem' && { 'content-type': PROBLEM_TYPE }),
    },
    body: JSON.stringify(httpBodyOf(answer, format)),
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
