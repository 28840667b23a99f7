import type { CircuitBreakerOptions } from '../../../core/src/index.js';
import { type AsyncMethodDecorator, declare } from './declare.js';

/**
 * Stops calling a failing dependency. By default it opens when half of the last 100 calls failed
 * (at least 10), refuses calls for 30 s, and closes when 3 probes succeed.
 */
export function CircuitBreaker(options: CircuitBreakerOptions = {}): AsyncMethodDecorator {
  return declare('CircuitBreaker', options);
}
