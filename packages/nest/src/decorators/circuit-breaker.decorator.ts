import type { CircuitBreakerOptions } from '../../../core/src/index.js';
import { type AsyncMethodDecorator, declare } from './declare.js';

/**
 * Stops calling a failing dependency. By default it opens after 10 or more failures in a row, probes
 * after 0.5 s and then ever more seldom, and closes at the first answer.
 */
export function CircuitBreaker(options: CircuitBreakerOptions = {}): AsyncMethodDecorator {
  return declare('CircuitBreaker', options);
}
