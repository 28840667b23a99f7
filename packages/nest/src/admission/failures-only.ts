import type { RequestDecision } from '../../../core/src/internal.js';
import type { HttpExchange } from '../request/http-exchange.js';

/** Gives a request's place back once its response shows that it did not fail. The returned decision gives back only once. */
export function keepOnlyIfFailed(decision: RequestDecision, exchange: HttpExchange): RequestDecision {
  let isSettled = false;
  const settle = (keepsPlace: boolean): void => {
    if (!isSettled && !keepsPlace) decision.giveBack();
    isSettled = true;
  };
  const onEnd = (): void => settle(hasFailed(exchange));
  // A client that leaves may have learnt the outcome from the timing, so its guess counts.
  if (!exchange.hungUp) exchange.outgoing.once('finish', onEnd).once('close', onEnd);
  return { ...decision, giveBack: () => settle(false) };
}

function hasFailed({ outgoing: { writableEnded, statusCode }, wasRateLimited }: HttpExchange): boolean {
  if (!writableEnded) return true;
  return statusCode >= 400 && statusCode < 500 && !wasRateLimited;
}
