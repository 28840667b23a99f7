import { sharedKey } from '../../../platform/src/internal.js';

/** The topic of the note that a policy leaves when it has a use for a quick failure, so that no client's call is held. */
export const FAILS_FAST = Symbol.for(sharedKey('fails-fast'));
