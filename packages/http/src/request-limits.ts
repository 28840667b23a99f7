import { sharedKey } from '../../platform/src/internal.js';

/** The topic of a note that sets the time limits of every `createFetch` below it. */
export const REQUEST_LIMITS = Symbol.for(sharedKey('request-limits'));

export interface RequestLimits {
  readonly connect: number | undefined;
  readonly read: number | undefined;
}
