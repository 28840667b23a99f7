import type { Call } from '../call/call.js';
import type { Interceptor, Next } from '../call/interceptor.js';
import { type KeyFunction, keyOf } from '../call/key-of.js';
import { RateLimitedException } from '../exceptions/refusal.exception.js';
import { now, startTimer } from '../time/clock.js';
import type { Limit } from './limit.js';

/** Paces outgoing calls. One that would wait too long is refused at once. */
export class RateLimitInterceptor implements Interceptor {
  constructor(
    readonly limit: Limit,
    private readonly key: KeyFunction | undefined,
    private readonly maxWaitMs: number,
  ) {}

  async intercept(call: Call, next: Next): Promise<unknown> {
    const { attempt } = call;
    const key = (this.key && keyOf(call, this.key)) ?? '';
    const ruling = await this.limit.take(
      `call:${key}`,
      Math.max(0, Math.min(this.maxWaitMs, call.deadline - now())),
    );
    if (!ruling.granted) return this.refuse(call, ruling.waitMs);

    try {
      const isClosing = ruling.waitMs > 0 && (await waitForTurn(call, ruling.waitMs));
      return await (isClosing ? this.refuse(call, ruling.waitMs) : next(call));
    } finally {
      if (attempt.startedAt === undefined) ruling.giveBack();
    }
  }

  /** A 429 would tell our own client that nothing was done, which may not hold for the rest of its request. */
  private refuse(call: Call, waitMs: number): Promise<never> {
    const { name } = this.limit;
    const options = { status: 503, retryAfter: Math.ceil(waitMs) };
    return call.refuse(
      name,
      'rate-limit',
      () => new RateLimitedException('SERVICE_BUSY', `The limit "${name}" was reached`, options),
    );
  }
}

/** Says whether the app began to close first. */
function waitForTurn(call: Call, waitMs: number): Promise<boolean> {
  return call.waitFor((done) => {
    const stops = [
      startTimer(Math.ceil(waitMs), () => done(false)),
      call.operation.runtime.closing.watch(() => done(true)),
    ];
    return () => stops.forEach((stop) => stop());
  });
}
