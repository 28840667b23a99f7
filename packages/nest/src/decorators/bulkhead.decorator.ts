import type { BulkheadOptions } from '../../../core/src/index.js';
import { type ClassOrMethodDecorator, declareOnClassOrMethod } from './declare.js';

/**
 * Caps the calls that run at once. By default 30 run, and 1,000 more wait while the queue moves.
 * With a `maxConcurrent` of your own or a `@Fallback`, the rest get `BulkheadFullException` at once.
 * On a class, its `async` methods share one pool.
 */
export function Bulkhead(options: BulkheadOptions = {}): ClassOrMethodDecorator {
  return declareOnClassOrMethod('Bulkhead', options);
}
