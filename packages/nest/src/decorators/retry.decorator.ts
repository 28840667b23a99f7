import type { RetryOptions } from '../../../core/src/index.js';
import { type AsyncMethodDecorator, declare } from './declare.js';

/**
 * Tries again after a transient failure: 3 attempts, with a jittered wait that starts at 200 ms and doubles.
 * It never repeats what may have happened, unless the method is `idempotent`.
 */
export function Retry(options: RetryOptions = {}): AsyncMethodDecorator {
  return declare('Retry', options);
}
