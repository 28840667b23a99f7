import Opossum from 'opossum';
import { FALLBACK_VALUE, type Scenario, type Subject, work } from '../scenarios.js';

/** opossum always has its breaker. It has no retry, and no signal for one call. */
export function create({ policies, inFlight = 10, readsSignal, isOpen }: Scenario): Subject | undefined {
  if (readsSignal || policies.every((policy) => policy === 'retry')) return undefined;
  const breaker = new Opossum((input: number) => work(input), {
    timeout: policies.includes('timeout') && 10_000,
    capacity: policies.includes('bulkhead') ? inFlight : Number.MAX_SAFE_INTEGER,
    resetTimeout: 3_600_000,
    // Sorting every latency at each refusal would be most of its cost.
    rollingPercentilesEnabled: false,
  });
  if (policies.includes('fallback')) breaker.fallback(() => FALLBACK_VALUE);
  if (isOpen) breaker.open();
  return (input) => breaker.fire(input);
}
