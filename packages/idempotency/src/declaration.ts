import { stableKey } from '../../platform/src/internal.js';

/** On a handler's function, and so on any wrapper that Nest could use in its place. */
export const IDEMPOTENT = Symbol.for(stableKey('idempotent'));

export interface Declared {
  readonly key: string | symbol;
  readonly options: unknown;
}
