import type { BulkheadOptions } from '../../../core/src/bulkhead/bulkhead.options.js';
import { type AsyncMethodDecorator, declare } from './declaration.js';

/** Caps the calls that run at once: 30 by default, and the rest get `BulkheadFullException`. */
export function Bulkhead(options: BulkheadOptions = {}): AsyncMethodDecorator {
  return declare('Bulkhead', options);
}
