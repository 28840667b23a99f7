import type { CircuitBreakerOptions } from '../../../core/src/index.js';
import { type ClassOrMethodDecorator, declareOnClassOrMethod } from './declare.js';

/**
 * Stops calling a failing dependency. By default it opens after 10 or more failures in a row, probes
 * after 0.5 s and then ever more seldom, and closes at the first answer. On a class, its `async` methods share one breaker.
 */
export function CircuitBreaker(options: CircuitBreakerOptions = {}): ClassOrMethodDecorator {
  return declareOnClassOrMethod('CircuitBreaker', options);
}
