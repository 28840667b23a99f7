import { stableKey } from '../../../platform/src/internal.js';

/** The metadata key on a handler's function. A wrapper must copy that metadata to be a handler, and so has it too. */
export const IDEMPOTENT = Symbol.for(stableKey('idempotent'));

export interface DeclaredIdempotent {
  readonly key: string | symbol;
  readonly options: unknown;
}
