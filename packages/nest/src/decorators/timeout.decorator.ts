import type { Duration, TimeoutOptions } from '../../../core/src/index.js';
import { type AsyncMethodDecorator, declare } from './declare.js';

/**
 * Aborts the method's signal and throws `TimeoutException` when time runs out.
 * A bare duration limits each attempt (30 s by default), and `false` lifts every limit.
 */
export function Timeout(options: Duration | false | TimeoutOptions = {}): AsyncMethodDecorator {
  return declare('Timeout', options);
}
