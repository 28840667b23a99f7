import type { Call } from '../call/call.js';
import type { Interceptor, Next } from '../call/interceptor.js';
import { reportFailure } from '../failure/report-failure.js';
import { errorClassName } from '../runtime/warnings.js';
import type { Substitute } from './substitute.js';

/** Answers a failed call from the first substitute that applies and does not fail itself. */
export class FallbackInterceptor implements Interceptor {
  constructor(private readonly substitutes: readonly Substitute[]) {}

  intercept(call: Call, next: Next): Promise<unknown> {
    return next(call).catch((error: unknown) => this.recover(call, error));
  }

  private async recover(call: Call, failure: unknown): Promise<unknown> {
    reportFailure(call, failure);
    const diagnosis = call.diagnose(failure);
    let latest = failure;
    for (const substitute of this.substitutes) {
      if (call.aborted?.by === 'caller') break;
      if (!substitute.applies(failure, diagnosis)) continue;
      try {
        const answer = substitute.answer(failure, call);
        const result = await (call.work.adopt ? call.work.adopt(answer) : answer);
        announce(call, failure);
        return result;
      } catch (error) {
        latest = error;
        // A business error or a bug from a fallback is no more to be hidden than one from the method.
        if (error !== failure && call.diagnose(error).kind !== 'system') break;
      }
    }
    throw latest;
  }
}

function announce(call: Call, error: unknown): void {
  const { name, runtime } = call.operation;
  call.emit({ type: 'fallback', error });
  runtime.warnings.everyMinute(
    `fallback ${name}`,
    () => `${name} failed with ${errorClassName(error)}; its fallback answered.`,
  );
}
