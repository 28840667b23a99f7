import { RateLimitedException } from '../../../../errors/src/index.js';
import { now, startTimer } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import { keyOf } from '../../call/key-of.js';
import { waitFor } from '../../call/waiting.js';
import type { LimitDecision } from '../../fleet/store.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import type { Demand } from './allowance.js';
import { demandOf } from './demand.js';
import type { Limit } from './limit.js';
import type { ParsedRateLimit } from './rate-limit.options.js';
import type { Place } from './wait-queue.js';

/** Timers are a little late, which should not cost a call the turn that it has waited for. */
const LATENESS_MS = 50;

/** What a call asked of the limit, and the refusal that it got. */
interface Refused {
  readonly key: string;
  readonly demand: Demand;
  /** The cost of the calls that were waiting then. */
  readonly ahead: number;
  readonly decision: LimitDecision;
}

/** Paces outgoing calls. One that would wait too long is refused at once. */
export class RateLimitInterceptor implements Interceptor {
  constructor(
    private readonly limit: Limit,
    private readonly options: ParsedRateLimit,
  ) {}

  async intercept(attempt: Attempt, next: Next): Promise<unknown> {
    const { limit, options } = this;
    const demand = demandOf(limit, options, attempt.call.work);
    if (!demand) return next(attempt);

    const key = `call:${(options.key && keyOf(attempt.call, options.key)) ?? ''}`;
    const maxWaitMs = attempt.isOptional ? 0 : Math.min(options.maxWait ?? 0, attempt.deadline - now());
    const ahead = limit.costWaitingFor(key);
    let decision = await limit.take(key, demand, ahead);
    if (!decision.granted && decision.waitMs <= maxWaitMs)
      decision = await this.wait(attempt, { key, demand, ahead, decision }, maxWaitMs);
    if (!decision.granted) return this.refuse(attempt, decision.waitMs);

    try {
      return await next(attempt);
    } finally {
      if (attempt.startedAt === undefined) decision.giveBack();
    }
  }

  /** Only the first in the queue asks the limit. The others wait until they are first. */
  private async wait(attempt: Attempt, refused: Refused, maxWaitMs: number): Promise<LimitDecision> {
    const { key, demand } = refused;
    const giveUpAt = now() + maxWaitMs + LATENESS_MS;
    const queue = this.limit.queueFor(key);
    const ahead = queue.cost;
    const place = queue.join(demand.cost);
    try {
      // Others may have joined or left while the limit was answering.
      let decision = ahead === refused.ahead ? refused.decision : await this.limit.take(key, demand, ahead);
      if (decision.granted || decision.waitMs > maxWaitMs) return decision;

      if (ahead > 0) {
        const isClosing = queue.first !== place && (await waitForTurn(attempt, place, giveUpAt - now()));
        if (isClosing || queue.first !== place) return decision;
        decision = await this.limit.take(key, demand, 0);
      }
      while (!decision.granted && now() + decision.waitMs <= giveUpAt) {
        const isClosing = await waitForTurn(attempt, place, decision.waitMs);
        if (isClosing) break;
        decision = await this.limit.take(key, demand, 0);
      }
      return decision;
    } finally {
      place.leave();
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
function waitForTurn(attempt: Attempt, place: Place, waitMs: number): Promise<boolean> {
  const { request, operation } = attempt.call;
  return waitFor(attempt, (done) => {
    place.onTurn = () => done(false);
    return [
      () => (place.onTurn = undefined),
      startTimer(Math.ceil(waitMs), place.onTurn),
      request?.isAwaited ? undefined : operation.runtime.closing.watch(() => done(true)),
    ];
  });
}
