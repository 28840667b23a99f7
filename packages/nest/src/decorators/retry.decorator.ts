import type { RetryOptions } from '../../../core/src/index.js';
import { type AsyncMethodDecorator, type ClassOrMethodDecorator, declareOnClassOrMethod } from './declare.js';

/** Tries again after a transient failure. `idempotent` and `idempotencyKey` are about one method, so a class cannot have them. */
export function Retry(
  options: RetryOptions &
    (Required<Pick<RetryOptions, 'idempotent'>> | Required<Pick<RetryOptions, 'idempotencyKey'>>),
): AsyncMethodDecorator;
/**
 * Tries again after a transient failure: 3 attempts, with a jittered wait that starts at 200 ms and doubles.
 * It never repeats what may have happened, unless the method is `idempotent`. On a class it covers each `async` method.
 */
export function Retry(options?: RetryOptions): ClassOrMethodDecorator;
export function Retry(options: RetryOptions = {}): ClassOrMethodDecorator {
  return declareOnClassOrMethod('Retry', options);
}
