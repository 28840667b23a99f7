import { randomUUID } from 'node:crypto';
import { type RequestContext, RootScope } from './scope.js';

export const REQUEST_ID_HEADER = 'x-request-id';

/** Enough for UUIDs, base64 and tracing ids, and nothing that means something in a page, header or log line. */
const SANE_ID = /^[\w.:=+/@-]{1,128}$/;

export function isSaneRequestId(id: unknown): id is string {
  return typeof id === 'string' && SANE_ID.test(id);
}

export interface Sent {
  readonly data: unknown;
  readonly headers: unknown;
}

/** The outermost scope of one request or message. */
export class RequestScope extends RootScope implements RequestContext {
  readonly id: string;
  reach: RequestContext['reach'];
  deadline: RequestContext['deadline'];
  declare noteOwner: RequestContext['noteOwner'];

  constructor(offeredId?: unknown) {
    super();
    this.id = isSaneRequestId(offeredId) ? offeredId : randomUUID();
  }

  override get request(): RequestContext {
    return this;
  }

  /** What its client sent, or `undefined` if that is not all known. */
  get sent(): Sent | undefined {
    return undefined;
  }
}
