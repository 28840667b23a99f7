// A stream fails after its handler has returned, where Nest calls no filter and may show the thrown message.
import { type ExecutionContext, StreamableFile } from '@nestjs/common';
import { SSE_METADATA } from '@nestjs/common/constants.js';
import { Observable } from 'rxjs';
import { httpBodyOf } from '../errors/envelope.js';
import type { FailureReporter } from '../errors/failure-reporter.js';
import { answerOverHttp, reportOverHttp } from './answer-over-http.js';
import type { HttpExchange } from './http-exchange.js';

/** Each file has its own copy of the handler, so only the source tells Nest's from the app's. */
const STOCK_FILE_HANDLER = String(new StreamableFile(new Uint8Array()).errorHandler);

/** Gives the failure of a returned file, or of server-sent events that have begun, the envelope and the log. */
export function watchStreams(
  results: Observable<unknown>,
  context: ExecutionContext,
  exchange: HttpExchange,
  reporter: FailureReporter,
): Observable<unknown> {
  return new Observable((subscriber) => {
    let hasSent = false;
    return results.subscribe({
      next(result) {
        hasSent = true;
        if (result instanceof StreamableFile) watchFile(result, exchange, reporter);
        subscriber.next(result);
      },
      error(error: unknown) {
        const hasBegun = hasSent || exchange.outgoing.headersSent;
        if (!hasBegun || !Reflect.getMetadata(SSE_METADATA, context.getHandler()))
          return subscriber.error(error);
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

function watchFile(file: StreamableFile, exchange: HttpExchange, reporter: FailureReporter): void {
  if (String(file.errorHandler) !== STOCK_FILE_HANDLER) return;
  if (!exchange.reply) return void file.setErrorHandler((error) => answerOverHttp(error, exchange, reporter));
  // Fastify calls the filter itself until the first byte; after that it only cuts the connection.
  file
    .getStream()
    .once('error', (error) => exchange.outgoing.headersSent && reportOverHttp(error, exchange, reporter));
}
