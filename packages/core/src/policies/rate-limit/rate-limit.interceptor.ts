import { RateLimitedException } from '../../../../errors/src/index.js';
import { withLimitRefusal } from '../../../../errors/src/internal.js';
import { type Flag, now, startTimer } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import { DelayedCalls, wouldLoseEvent } from '../../call/delayed-calls.js';
import { keyOf } from '../../call/key-of.js';
import { waitFor } from '../../call/waiting.js';
import type { LimitDecision } from '../../fleet/store.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import type { Demand } from './allowance.js';
import { demandOf } from './demand.js';
import type { Limit } from './limit.js';
import type { ParsedRateLimit } from './rate-limit.options.js';
import type { QueueEntry } from './wait-queue.js';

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
    // A job waits in its queue, where it holds no worker.
    const isQueued = attempt.call.options?.isDurable && attempt.call.attempts === 0;
    const maxWaitMs =
      attempt.isOptional || isQueued ? 0 : Math.min(options.maxWait ?? 0, attempt.deadline - now());
    const ahead = limit.costWaitingFor(key);
    let decision = await limit.take(key, demand, ahead);
    if (decision.granted) return run(attempt, next, decision);

    const refused = { key, demand, ahead, decision };
    if (options.maxWait === undefined && wouldLoseEvent(attempt, () => this.refusal(refused)))
      return this.delay(attempt, next, refused);
    // A client that is still being served keeps its turn.
    const { request, operation } = attempt.call;
    const until = (): Flag | undefined => (request?.isAwaited ? undefined : operation.runtime.closing);
    if (decision.waitMs <= maxWaitMs) decision = await this.wait(attempt, refused, maxWaitMs, until);
    if (decision.granted) return run(attempt, next, decision);
    return attempt.call.refuse(limit.name, 'rate-limit', () => this.refusal({ ...refused, decision }));
  }

  private delay(attempt: Attempt, next: Next, refused: Refused): Promise<unknown> {
    const delayed = attempt.call.operation.runtime.stateOf(DelayedCalls);
    return delayed.run(attempt, async (maxWaitMs) => {
      if (refused.decision.waitMs > maxWaitMs) return next(attempt);
      const decision = await this.wait(attempt, refused, maxWaitMs, () => delayed.waitIsOver);
      return decision.granted ? run(attempt, next, decision) : next(attempt);
    });
  }

  /** Only the first in the queue asks the limit. The others wait until they are first. */
  private async wait(
    attempt: Attempt,
    refused: Refused,
    maxWaitMs: number,
    until: () => Flag | undefined,
  ): Promise<LimitDecision> {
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
        const isClosing =
          queue.first !== place && (await waitForTurn(attempt, place, giveUpAt - now(), until()));
        if (isClosing || queue.first !== place) return decision;
        decision = await this.limit.take(key, demand, 0);
      }
      while (!decision.granted && now() + decision.waitMs <= giveUpAt) {
        const isClosing = await waitForTurn(attempt, place, decision.waitMs, until());
        if (isClosing) break;
        decision = await this.limit.take(key, demand, 0);
      }
      return decision;
    } finally {
      place.leave();
    }
  }

  /** A 429 would tell our own client that nothing was done, which may not hold for the rest of its request. */
  private refusal({ key, demand: { cost, rate }, decision: { waitMs } }: Refused): RateLimitedException {
    const options = { status: 503, retryAfter: Math.ceil(waitMs) };
    const { name, id } = this.limit;
    const error = new RateLimitedException('SERVICE_BUSY', `The limit "${name}" was reached`, options);
    const intervalMs = (cost * rate.per) / rate.limit;
    return withLimitRefusal(error, { allowance: `${id} ${key}`, waitMs, intervalMs });
  }
}

async function run(attempt: Attempt, next: Next, grant: LimitDecision): Promise<unknown> {
  try {
    return await next(attempt);
  } finally {
    if (attempt.startedAt === undefined) grant.giveBack();
  }
}

/** Resolves to true if a shutdown ended the wait. */
function waitForTurn(
  attempt: Attempt,
  place: QueueEntry,
  waitMs: number,
  closing: Flag | undefined,
): Promise<boolean> {
  if (closing?.raised) return Promise.resolve(true);
  return waitFor(attempt, (done) => {
    place.onTurn = () => done(false);
    return [
      () => (place.onTurn = undefined),
      startTimer(Math.ceil(waitMs), place.onTurn),
      closing?.watch(() => done(true)),
    ];
  });
}
