import type { HedgeOptions } from '../../../core/src/index.js';
import { type AsyncMethodDecorator, declare } from './declare.js';

/** Starts a second attempt when the first is slow, and takes the first answer. The method must be `idempotent`. */
export function Hedge(options: HedgeOptions = {}): AsyncMethodDecorator {
  return declare('Hedge', options);
}
