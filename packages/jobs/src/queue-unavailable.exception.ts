import { brand } from '../../core/src/exceptions/brand.js';
import { InfrastructureException } from '../../core/src/exceptions/system.exception.js';

/** The queue did not answer. What was asked of it may still happen, so look for `ticket` before submitting anew. */
export class QueueUnavailableException extends InfrastructureException {
  static {
    brand(this, 'QueueUnavailableException');
  }

  constructor(
    message: string,
    readonly ticket: string | undefined,
    cause?: unknown,
  ) {
    super('SERVICE_UNAVAILABLE', message, { cause, retryable: true, delivery: 'unknown' });
  }
}
