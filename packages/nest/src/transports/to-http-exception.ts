import { type ArgumentsHost, HttpException } from '@nestjs/common';
import { AppException } from '../../../core/src/index.js';
import { STANDS_FOR, WrapperException } from '../../../errors/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { retryHeadersOf } from '../envelope/envelope.js';
import type { FailureReporter } from '../envelope/failure-reporter.js';
import { httpBodyOf } from '../envelope/http-body.js';
import { exchangeIn } from '../request/http-exchange.js';
import { reportOverHttp } from './http.js';

/**
 * Nest, and most catch-all filters, answer 500 to all but an `HttpException`. So they get one in place of ours,
 * which has the right status and a safe message, and still passes for our class. Anything else is left as it is.
 */
export function toHttpException(error: unknown, host: ArgumentsHost, reporter: FailureReporter): unknown {
  if (!(error instanceof AppException || error instanceof WrapperException) || read(error, STANDS_FOR))
    return error;
  const exchange = exchangeIn(host);
  // Reported here, since such filters log only what is not an `HttpException`.
  const answer = reportOverHttp(error, exchange, reporter);
  if (!exchange.outgoing.headersSent)
    for (const [name, value] of Object.entries(retryHeadersOf(answer)))
      exchange.outgoing.setHeader(name, value);

  const standIn = new HttpException(httpBodyOf(answer, 'nest'), answer.status, { cause: error });
  const {
    status: _status,
    message: _message,
    response: _response,
    ...fields
  } = error as object as Record<string, unknown>;
  return Object.defineProperty(Object.assign(standIn, fields), STANDS_FOR, { value: error });
}
