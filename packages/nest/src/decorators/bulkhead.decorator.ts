import type { BulkheadOptions } from '../../../core/src/index.js';
import { type AsyncMethodDecorator, declare } from './declare.js';

/** Caps the calls that run at once: 30 by default, and the rest get `BulkheadFullException`. */
export function Bulkhead(options: BulkheadOptions = {}): AsyncMethodDecorator {
  return declare('Bulkhead', options);
}
