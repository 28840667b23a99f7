import { RateLimitedException } from '../../errors/exceptions/refusal.exception.js';
import type { Attempt } from '../../pipeline/attempt.js';
import type { Interceptor, Next } from '../../pipeline/interceptor.js';
import { type KeyFunction, keyOf } from '../../pipeline/key-of.js';
import { waitFor } from '../../pipeline/waiting.js';
import { now, startTimer } from '../../time/clock.js';
import type { Limit } from './limit.js';

/** Paces outgoing calls. One that would wait too long is refused at once. */
export class RateLimitInterceptor implements Interceptor {
  constructor(
    readonly limit: Limit,
    private readonly key: KeyFunction | undefined,
    private readonly maxWaitMs: number,
  ) {}

  async intercept(attempt: Attempt, next: Next): Promise<unknown> {
    const key = (this.key && keyOf(attempt.call, this.key)) ?? '';
    const maxWaitMs = Math.max(0, Math.min(this.maxWaitMs, attempt.deadline - now()));
    const decision = await this.limit.take(`call:${key}`, maxWaitMs);
    if (!decision.granted) return this.refuse(attempt, decision.waitMs);

    try {
      const isClosing = decision.waitMs > 0 && (await waitForTurn(attempt, decision.waitMs));
      return await (isClosing ? this.refuse(attempt, decision.waitMs) : next(attempt));
    } finally {
      if (attempt.startedAt === undefined) decision.giveBack();
    }
  }

  /** A 429 would tell our own client that nothing was done, which may not hold for the rest of its request. */
  private refuse({ call }: Attempt, waitMs: number): Promise<never> {
    const { name } = this.limit;
    const options = { status: 503, retryAfter: Math.ceil(waitMs) };
    return call.refuse(
      name,
      'rate-limit',
      () => new RateLimitedException('SERVICE_BUSY', `The limit "${name}" was reached`, options),
    );
  }
}

/** Says whether the app began to close first. A client that is still being served keeps its turn. */
function waitForTurn(attempt: Attempt, waitMs: number): Promise<boolean> {
  const { request, operation } = attempt.call;
  return waitFor(attempt, (done) => [
    startTimer(Math.ceil(waitMs), () => done(false)),
    request?.isAwaited ? undefined : operation.runtime.closing.watch(() => done(true)),
  ]);
}
