// A stream fails after its handler has returned, where Nest calls no filter and may show the thrown message.
import type { HttpServer } from '@nestjs/common';
import { Observable } from 'rxjs';
import { nestStatusOf } from '../../../errors/src/internal.js';
import { onUnhandledFile } from '../compat/streamable-file.js';
import type { FailureReporter } from '../envelope/failure-reporter.js';
import { type HttpExchange, knownExchangeOf } from '../request/http-exchange.js';
import { reportOverHttp, respondOverHttp } from './http.js';

/** Gives the failure of server-sent events that have begun the envelope and the log. */
export function watchEvents(
  results: Observable<unknown>,
  exchange: HttpExchange,
  reporter: FailureReporter,
): Observable<unknown> {
  return new Observable((subscriber) => {
    let hasSent = false;
    return results.subscribe({
      next(result) {
        hasSent = true;
        subscriber.next(result);
      },
      error(error: unknown) {
        if (!hasSent && !exchange.outgoing.headersSent) return subscriber.error(error);
        const answer = reportOverHttp(error, exchange, reporter);
        if (reporter.options.format === 'nest' && nestStatusOf(error) !== undefined)
          return subscriber.error(error);
        subscriber.next({ type: 'error', data: reporter.bodyOf(answer, error, exchange.frameworkRequest) });
        subscriber.complete();
      },
      complete: () => subscriber.complete(),
    });
  });
}

/** The same for returned files. */
export function watchFiles(adapter: Pick<HttpServer, 'reply'>, reporter: FailureReporter): void {
  onUnhandledFile(adapter, (file, request) => {
    const exchange = knownExchangeOf(request);
    if (!exchange) return;
    if (!exchange.reply)
      return void file.setErrorHandler((error) => respondOverHttp(error, exchange, reporter));
    // Fastify calls the filter itself until the first byte; after that it only cuts the connection.
    file
      .getStream()
      .once('error', (error) => exchange.outgoing.headersSent && reportOverHttp(error, exchange, reporter));
  });
}
