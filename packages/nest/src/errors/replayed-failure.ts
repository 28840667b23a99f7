import { SystemException } from '../../../core/src/index.js';

/** A failure that is told again to a repeat. Its sender must not try once more. */
export class ReplayedFailure extends SystemException {}
