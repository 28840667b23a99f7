import { type ArgumentsHost, Catch, type ExceptionFilter, Inject, Optional } from '@nestjs/common';
import { answerOverHttp } from '../http/answer-over-http.js';
import { exchangeOf } from '../http/http-exchange.js';
import { FailureReporter } from './failure-reporter.js';

/**
 * Answers whatever was thrown with the error envelope, and logs each 5xx once.
 * `ResilienceModule` installs it; without the module, use `app.useGlobalFilters(new GlobalExceptionFilter())`.
 */
@Catch()
export class GlobalExceptionFilter implements ExceptionFilter {
  @Optional()
  @Inject(FailureReporter)
  private readonly reporter: FailureReporter = new FailureReporter();

  catch(exception: unknown, host: ArgumentsHost): unknown {
    if (host.getType() !== 'http') throw exception;
    return answerOverHttp(exception, exchangeOf(host.getArgByIndex(0), host.getArgByIndex(1)), this.reporter);
  }
}
