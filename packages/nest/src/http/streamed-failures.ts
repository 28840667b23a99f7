// A stream fails after its handler has returned, where Nest calls no filter and may show the thrown message.
import { type HttpServer, StreamableFile } from '@nestjs/common';
import { Observable } from 'rxjs';
import { read } from '../../../core/src/classify/thrown-value.js';
import { httpBodyOf } from '../errors/envelope.js';
import type { FailureReporter } from '../errors/failure-reporter.js';
import { answerOverHttp, reportOverHttp } from './answer-over-http.js';
import { type HttpExchange, knownExchangeOf } from './http-exchange.js';

/** Each file has its own copy of the handler, so only the source tells Nest's from the app's. */
const STOCK_FILE_HANDLER = String(new StreamableFile(new Uint8Array()).errorHandler);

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
        subscriber.next({
          type: 'error',
          data: httpBodyOf(reportOverHttp(error, exchange, reporter), reporter.options.format),
        });
        subscriber.complete();
      },
      complete: () => subscriber.complete(),
    });
  });
}

/** The same for returned files. Watching each route's Observable for one would cost every request a tenth more. */
export function watchFiles(adapter: Pick<HttpServer, 'reply'>, reporter: FailureReporter): void {
  const reply = adapter.reply.bind(adapter);
  adapter.reply = (response: unknown, body: unknown, status?: number): unknown => {
    if (body instanceof StreamableFile) {
      const exchange = knownExchangeOf(read(response, 'request') ?? read(response, 'req'));
      if (exchange) watchFile(body, exchange, reporter);
    }
    return reply(response, body, status);
  };
}

function watchFile(file: StreamableFile, exchange: HttpExchange, reporter: FailureReporter): void {
  if (String(file.errorHandler) !== STOCK_FILE_HANDLER) return;
  if (!exchange.reply) return void file.setErrorHandler((error) => answerOverHttp(error, exchange, reporter));
  // Fastify calls the filter itself until the first byte; after that it only cuts the connection.
  file
    .getStream()
    .once('error', (error) => exchange.outgoing.headersSent && reportOverHttp(error, exchange, reporter));
}
