import {
  circuitBreaker,
  ConsecutiveBreaker,
  ExponentialBackoff,
  handleAll,
  retry,
  timeout,
  TimeoutStrategy,
  wrap,
} from 'cockatiel';
import { createPolicy } from 'nestjs-breakwater/core';
import Opossum from 'opossum';

type Call = () => Promise<unknown>;

/** Each has a 2 s timeout, and otherwise its defaults or, where it has none, the values in its README. */
export const SUBJECTS: Readonly<Record<string, (send: Call) => Call>> = {
  none: (send) => send,

  breakwater(send) {
    const logger = { warn: (): void => undefined };
    const policy = createPolicy({ idempotent: true, retry: {}, circuitBreaker: {}, timeout: '2s', logger });
    return () => policy.execute(send);
  },

  cockatiel(send) {
    const policy = wrap(
      retry(handleAll, { maxAttempts: 2, backoff: new ExponentialBackoff() }),
      circuitBreaker(handleAll, { halfOpenAfter: 10_000, breaker: new ConsecutiveBreaker(5) }),
      timeout(2_000, TimeoutStrategy.Aggressive),
    );
    return () => policy.execute(send);
  },

  opossum(send) {
    const breaker = new Opossum(send, { timeout: 2_000, enableSnapshots: false });
    return () => breaker.fire();
  },
};
