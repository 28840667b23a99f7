import { SystemException } from '../../../core/src/index.js';

/** A stored failure, replayed to a repeated request. The client must not retry it. */
export class ReplayedFailure extends SystemException {}
