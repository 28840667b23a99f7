import { type ArgumentsHost, Catch, type ExceptionFilter, Inject, Optional } from '@nestjs/common';
import { STANDS_FOR } from '../../../errors/src/internal.js';
import { parseOptions, settingsObject } from '../../../options/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { type ErrorOptions, errorShape } from '../errors/error.options.js';
import { FailureReporter } from '../errors/failure-reporter.js';
import { exchangeOf } from '../request/http-exchange.js';
import { answerOverHttp } from './answer-over-http.js';
import { answerOverGraphql } from './graphql.js';
import { answerOverRpc } from './rpc.js';
import { answerOverWebSocket } from './websocket.js';

/**
 * Answers whatever was thrown with the error envelope, and logs each 5xx once.
 * `ResilienceModule` installs it; without the module, use `app.useGlobalFilters(new GlobalExceptionFilter())`.
 */
@Catch()
export class GlobalExceptionFilter implements ExceptionFilter {
  /** The module's, where Nest constructs the filter. */
  @Optional()
  @Inject(FailureReporter)
  private readonly reporter: FailureReporter;

  constructor(@Optional() options: ErrorOptions = {}) {
    this.reporter = new FailureReporter(
      parseOptions(settingsObject(errorShape), options, 'GlobalExceptionFilter'),
    );
  }

  catch(thrown: unknown, host: ArgumentsHost): unknown {
    // A subclass with its own `@Catch` is not known as ours, and is given a stand-in.
    const exception = read(thrown, STANDS_FOR) ?? thrown;
    switch (host.getType<string>()) {
      case 'http':
        return answerOverHttp(
          exception,
          exchangeOf(host.getArgByIndex(0), host.getArgByIndex(1)),
          this.reporter,
        );
      case 'graphql':
        throw answerOverGraphql(exception, host, this.reporter);
      case 'rpc':
        return answerOverRpc(exception, host, this.reporter);
      case 'ws':
        return answerOverWebSocket(exception, host, this.reporter);
      default:
        // Another library's kind of handler, which has its own way with errors.
        throw exception;
    }
  }
}
