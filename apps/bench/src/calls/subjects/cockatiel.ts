import { setMaxListeners } from 'node:events';
import {
  bulkhead,
  circuitBreaker,
  ConsecutiveBreaker,
  ExponentialBackoff,
  fallback,
  handleAll,
  type IDefaultPolicyContext,
  type IPolicy,
  noop,
  retry,
  timeout,
  TimeoutStrategy,
  wrap,
} from 'cockatiel';
import { FALLBACK_VALUE, type Scenario, type Subject, work } from '../scenarios.js';

export function create({ policies, inFlight = 10, readsSignal, isOpen }: Scenario): Subject {
  // Its calls in flight all listen to one signal, which Node 20 warns of.
  void noop.execute(({ signal }) => setMaxListeners(0, signal));
  const all = {
    fallback: fallback(handleAll, FALLBACK_VALUE),
    retry: retry(handleAll, { maxAttempts: 2, backoff: new ExponentialBackoff() }),
    breaker: circuitBreaker(handleAll, { halfOpenAfter: 30_000, breaker: new ConsecutiveBreaker(5) }),
    bulkhead: bulkhead(inFlight, 100),
    timeout: timeout(10_000, { strategy: TimeoutStrategy.Aggressive, abortOnReturn: false }),
  };
  if (isOpen) all.breaker.isolate();
  const chosen = policies.map((name) => all[name] as IPolicy<IDefaultPolicyContext, unknown>);
  const policy = chosen.length === 1 ? chosen[0]! : wrap(...chosen);
  return (input) => policy.execute(({ signal }) => work(input, readsSignal ? signal : undefined));
}
