import { InfrastructureException, UpstreamException } from '../../../../errors/src/index.js';
import { isError, type UpstreamResponse } from '../../../../errors/src/internal.js';
import { isObject, read } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import type { Pending } from '../../call/outcome.js';
import type { Work } from '../../call/work.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';

/** Makes the method itself fail, so that every policy sees an ordinary failure. */
export class FailWhenInterceptor implements Interceptor {
  constructor(private readonly test: (value: unknown) => unknown) {}

  intercept(attempt: Attempt, next: Next): Pending {
    const { work } = attempt;
    attempt.work = { self: work.self, args: work.args, run: (running) => this.run(work, running) };
    return next(attempt);
  }

  private async run(work: Work, attempt: Attempt): Promise<unknown> {
    const value = await work.run(attempt);
    try {
      const judged = await this.test.call(work.self, value);
      if (judged) throw isError(judged) ? judged : failureFor(value, attempt.call.operation.name);
      return value;
    } catch (error) {
      attempt.call.work.discard?.(attempt);
      if (value instanceof Response && !value.bodyUsed) void value.body?.cancel().catch(() => undefined);
      throw error;
    }
  }
}

function failureFor(value: unknown, operation: string): Error {
  const status = read(value, 'status');
  if (typeof status === 'number' && status >= 400 && isObject(read(value, 'headers')))
    return UpstreamException.fromResponse(value as UpstreamResponse);
  const message = `${operation} returned a value that failWhen rejects`;
  return new InfrastructureException('SERVICE_UNAVAILABLE', message, {
    retryable: true,
    delivery: 'unknown',
  });
}
