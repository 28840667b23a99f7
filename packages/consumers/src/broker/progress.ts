import { randomUUID } from 'node:crypto';
import { isSaneRequestId, REQUEST_ID_HEADER } from '../../../core/src/internal.js';
import { messageKeyOf } from '../../../nest/src/internal.js';
import type { BrokerMessage } from './broker-adapter.js';
import { HEADER_PREFIX, type HeaderChanges } from './headers.js';

/** The headers are format 1. A message of another format is read as a new one. */
export const FORMAT = '1';
export const FORMAT_HEADER = 'x-breakwater-format';

export const PENDING_LETTER_HEADER = 'x-breakwater-unstored';

const DEAD_REASONS = ['permanent', 'in-doubt', 'out-of-time', 'unreadable', 'shutdown'] as const;

export type DeadReason = (typeof DEAD_REASONS)[number];

/** Why an event is to be a dead letter. */
export interface DeadLetter {
  readonly reason: DeadReason;
  readonly code: string;
  /** The name of the handler that failed, whose options say where the letter goes. */
  readonly handler: string | undefined;
}

/** The attempts at one event so far. They are saved in the headers of each copy of the message. */
export class Progress {
  readonly requestId: string;
  /** The handlers that have succeeded, and must not run again. */
  readonly done: Set<string>;
  failures: number;
  firstFailedAt: number | undefined;
  /** Set until the dead letter is stored. No handler runs again meanwhile. */
  pendingLetter: DeadLetter | undefined;

  constructor(
    private readonly message: BrokerMessage,
    private readonly context: unknown,
  ) {
    const isOurs = message.header(FORMAT_HEADER) === FORMAT;
    const own = (name: string): string | undefined =>
      isOurs ? message.header(HEADER_PREFIX + name) : undefined;
    const offeredId = message.header(REQUEST_ID_HEADER);
    this.requestId = isSaneRequestId(offeredId) ? offeredId : randomUUID();
    this.done = new Set(own('done')?.split(','));
    this.failures = Math.max(0, Number(own('failures')) || 0);
    this.firstFailedAt = Number(own('since')) || undefined;
    const reason = DEAD_REASONS.find((each) => each === own('unstored'));
    this.pendingLetter = reason && {
      reason,
      code: own('code') ?? 'INTERNAL_ERROR',
      handler: own('handler'),
    };
  }

  get headers(): HeaderChanges {
    return {
      [REQUEST_ID_HEADER]: this.requestId,
      // On Kafka a copy has a new offset, and must still lead to the same outgoing keys.
      'idempotency-key': this.message.header('idempotency-key') || messageKeyOf(this.context),
      [FORMAT_HEADER]: FORMAT,
      'x-breakwater-done': [...this.done].join(',') || undefined,
      'x-breakwater-failures': String(this.failures),
      'x-breakwater-since': this.firstFailedAt?.toString(),
      [PENDING_LETTER_HEADER]: this.pendingLetter?.reason,
      'x-breakwater-code': this.pendingLetter?.code,
      'x-breakwater-handler': this.pendingLetter?.handler,
    };
  }

  /** A dead letter has no failure count and no time, so that it is tried afresh if it is sent back. */
  get deadLetterHeaders(): HeaderChanges {
    return {
      ...this.headers,
      'x-breakwater-failures': undefined,
      'x-breakwater-since': undefined,
      [PENDING_LETTER_HEADER]: undefined,
      'x-breakwater-reason': this.pendingLetter?.reason,
    };
  }
}
