import { type ArgumentsHost, Catch, type ExceptionFilter, Inject, Optional } from '@nestjs/common';
import { STANDS_FOR } from '../../../errors/src/internal.js';
import { parseOptions, settingsObject } from '../../../options/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { type ErrorOptions, errorShape } from '../envelope/error.options.js';
import { FailureReporter } from '../envelope/failure-reporter.js';
import { exchangeIn } from '../request/http-exchange.js';
import { respondOverGraphql } from './graphql.js';
import { respondOverHttp } from './http.js';
import { respondOverRpc } from './rpc.js';
import { respondOverWebSocket } from './websocket.js';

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
        return respondOverHttp(exception, exchangeIn(host), this.reporter);
      case 'graphql':
        throw respondOverGraphql(exception, host, this.reporter);
      case 'rpc':
        return respondOverRpc(exception, host, this.reporter);
      case 'ws':
        return respondOverWebSocket(exception, host, this.reporter);
      default:
        // Another library's kind of handler, which has its own way with errors.
        throw exception;
    }
  }
}
