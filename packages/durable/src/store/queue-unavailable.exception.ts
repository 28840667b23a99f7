import { InfrastructureException } from '../../../errors/src/index.js';
import { brand } from '../../../errors/src/internal.js';

/** The queue did not answer. What was asked of it may still happen, so look for `ticket` before submitting anew. */
export class QueueUnavailableException extends InfrastructureException {
  constructor(
    message: string,
    readonly ticket: string | undefined,
    cause?: unknown,
  ) {
    super('SERVICE_UNAVAILABLE', message, { cause, retryable: true, delivery: 'unknown' });
  }
}

brand({ QueueUnavailableException });
