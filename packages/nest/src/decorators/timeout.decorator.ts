import type { Duration, TimeoutOptions } from '../../../core/src/index.js';
import { type ClassOrMethodDecorator, declareOnClassOrMethod } from './declare.js';

/**
 * Aborts the method's signal and throws `TimeoutException` when time runs out.
 * A bare duration limits each attempt (30 s by default), and `false` lifts every limit. On a class it covers each `async` method.
 */
export function Timeout(options: Duration | false | TimeoutOptions = {}): ClassOrMethodDecorator {
  return declareOnClassOrMethod('Timeout', options);
}
