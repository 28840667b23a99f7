import type { BulkheadOptions } from '../../../core/src/index.js';
import { type AsyncMethodDecorator, declare } from './declare.js';

/**
 * Caps the calls that run at once. By default 30 run, and 1,000 more wait while the queue moves.
 * With a `maxConcurrent` of your own or a `@Fallback`, the rest get `BulkheadFullException` at once.
 */
export function Bulkhead(options: BulkheadOptions = {}): AsyncMethodDecorator {
  return declare('Bulkhead', options);
}
