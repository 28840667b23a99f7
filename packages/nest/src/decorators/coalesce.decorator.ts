import type { CoalesceOptions } from '../../../core/src/index.js';
import { type AsyncMethodDecorator, declare } from './declare.js';

/** Lets concurrent calls with one key share one run. Each gets its own copy of the result, and nothing is kept. */
export function Coalesce(options: CoalesceOptions = {}): AsyncMethodDecorator {
  return declare('Coalesce', options);
}
