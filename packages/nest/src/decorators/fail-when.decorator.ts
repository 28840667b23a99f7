import type { FailureTest } from '../../../core/src/index.js';
import { type AsyncMethodDecorator, declare } from './declare.js';

/** Makes a returned value a failure for every policy. A `Response` is judged by its status. */
export function FailWhen<Value = never>(test: FailureTest<Value>): AsyncMethodDecorator {
  return declare('FailWhen', test);
}
