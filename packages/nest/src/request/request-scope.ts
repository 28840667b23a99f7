import { randomUUID } from 'node:crypto';
import {
  FailureLog,
  Ledger,
  ledgerIfFollowed,
  NO_CALL,
  type RequestContext,
  type Scope,
} from '../../../core/src/internal.js';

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
export class RequestScope implements Scope, RequestContext {
  readonly id: string;
  readonly attempt = undefined;
  transactions: Scope['context']['transactions'];
  ledger = ledgerIfFollowed();
  private log: FailureLog | undefined;

  constructor(offeredId?: unknown) {
    this.id = isSaneRequestId(offeredId) ? offeredId : randomUUID();
  }

  /** From now on, what its code does outside guarded calls is entered in a ledger too. */
  follow(): Ledger {
    return (this.ledger ??= new Ledger(NO_CALL, undefined));
  }

  /** What its client sent, or `undefined` if that is not all known. */
  get sent(): Sent | undefined {
    return undefined;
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
