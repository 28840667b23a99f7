import { SystemException } from '../../../core/src/index.js';

/** A request that was shed before any work. Logging each one in full would deepen the overload. */
export class ShedException extends SystemException {}

export function shedRequest(): ShedException {
  return new ShedException('SERVICE_BUSY', 'The request was shed', {
    status: 503,
    retryAfter: 1_000,
    delivery: 'not-sent',
  });
}
