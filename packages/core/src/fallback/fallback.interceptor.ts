import type { Call } from '../call/call.js';
import type { Interceptor, Next } from '../call/interceptor.js';
import { reportFailure } from '../failure/report-failure.js';
import { errorClassName } from '../runtime/warnings.js';
import type { StaleResults } from './stale-results.js';
import type { Substitute } from './substitute.js';

/** Answers a failed call from the first substitute that applies and does not fail itself. */
export class FallbackInterceptor implements Interceptor {
  private readonly results: StaleResults | undefined;

  constructor(private readonly substitutes: readonly Substitute[]) {
    this.results = substitutes.find(({ results }) => results)?.results;
  }

  intercept(call: Call, next: Next): Promise<unknown> {
    if (call.directive?.isQueued) return next(call);
    if (this.results) return this.remembering(this.results, call, next);
    return next(call).catch((error: unknown) => this.recover(call, error, undefined));
  }

  private async remembering(results: StaleResults, call: Call, next: Next): Promise<unknown> {
    // Taken now, since the method may change its arguments.
    const key = results.keyOf(call);
    if (key === undefined) return next(call).catch((error: unknown) => this.recover(call, error, undefined));
    const fresh = results.fresh(key);
    if (fresh) return adopt(call, fresh.value);

    try {
      const value = await next(call);
      const result = call.work.wholeResult ? call.work.wholeResult() : { value };
      if (result && !call.attempt.usedFallback) results.remember(key, call.startedAt, result);
      return value;
    } catch (error) {
      if (call.diagnose(error).kind === 'business') results.forget(key, call.startedAt);
      return this.recover(call, error, key);
    }
  }

  private async recover(call: Call, failure: unknown, staleKey: string | undefined): Promise<unknown> {
    reportFailure(call, failure);
    const diagnosis = call.diagnose(failure);
    let latest = failure;
    for (const substitute of this.substitutes) {
      if (call.aborted?.by === 'caller') break;
      if (!substitute.applies(failure, diagnosis)) continue;
      try {
        const answer = substitute.answer(failure, call, staleKey);
        if (!answer) continue;
        const result = await adopt(call, answer.value);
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

function adopt({ work }: Call, value: unknown): unknown {
  return work.adopt ? work.adopt(value) : value;
}

function announce(call: Call, error: unknown): void {
  for (let caller = call.parent; caller; caller = caller.call.parent) caller.usedFallback = true;
  const { name, runtime } = call.operation;
  call.emit({ type: 'fallback', error });
  runtime.warnings.everyMinute(
    `fallback ${name}`,
    () => `${name} failed with ${errorClassName(error)}; its fallback answered.`,
  );
}
