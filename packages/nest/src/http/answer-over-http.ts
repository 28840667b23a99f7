import { envelopeOf } from '../errors/envelope.js';
import type { FailureReporter } from '../errors/failure-reporter.js';
import { REQUEST_ID_HEADER } from '../request/request-scope.js';
import type { HttpExchange } from './http-exchange.js';
import { sendError } from './send-error.js';

/** Reports a failure and sends its envelope. */
export function answerOverHttp(error: unknown, exchange: HttpExchange, reporter: FailureReporter): void {
  const { id, label, hungUp } = exchange;
  const answer = reporter.report(error, { requestId: id, scope: exchange, label, hungUp });
  const { status, retryAfterMs } = answer;
  sendError(exchange, {
    status,
    headers: {
      'content-type': 'application/json; charset=utf-8',
      [REQUEST_ID_HEADER]: id,
      ...(answer.retriesSpent && { 'x-should-retry': 'false' }),
      ...(retryAfterMs !== undefined && {
        'retry-after': String(Math.max(1, Math.ceil(retryAfterMs / 1_000))),
      }),
    },
    body: JSON.stringify(envelopeOf(answer, id)),
  });
}
