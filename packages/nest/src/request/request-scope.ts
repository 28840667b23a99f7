import { randomUUID } from 'node:crypto';
import { FailureLog, type RequestContext, type Scope } from '../../../core/src/internal.js';

export const REQUEST_ID_HEADER = 'x-request-id';

/** Enough for UUIDs, base64 and tracing ids, and nothing that means something in a page, header or log line. */
const SANE_ID = /^[\w.:=+/@-]{1,128}$/;

export function isSaneRequestId(id: unknown): id is string {
  return typeof id === 'string' && SANE_ID.test(id);
}

/** The outermost scope of one request or message. */
export class RequestScope implements Scope, RequestContext {
  readonly id: string;
  readonly attempt = undefined;
  transactions: Scope['context']['transactions'];
  private log: FailureLog | undefined;

  constructor(offeredId?: unknown) {
    this.id = isSaneRequestId(offeredId) ? offeredId : randomUUID();
  }

  get request(): RequestContext {
    return this;
  }

  get context(): this {
    return this;
  }

  get failures(): FailureLog {
    return (this.log ??= new FailureLog());
  }
}
