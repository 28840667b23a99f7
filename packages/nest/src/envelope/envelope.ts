import { read } from '../../../platform/src/internal.js';
import { isStatusIn } from './standard-responses.js';

/** What a client is told of a failure, on any transport. */
export interface Answer {
  readonly status: number;
  readonly code: string;
  readonly message: string;
  readonly details: unknown;
  readonly requestId: string;
  readonly retryAfterMs: number | undefined;
  /** A retry here or further down gave up, so the client should not add its own. */
  readonly isFinal: boolean;
}

/** The body of every failed response. */
export interface ErrorEnvelope {
  readonly error: {
    readonly code: string;
    readonly message: string;
    /** Left out if there are none. */
    readonly details?: unknown;
    readonly request_id: string;
    /** ISO 8601, in UTC. */
    readonly timestamp: string;
  };
}

/** The envelope in the flat form that Nest's microservices and gateways use for errors. */
export type MessageEnvelope = ErrorEnvelope['error'] & {
  readonly status: 'error';
  readonly statusCode: number;
  /** `retry-after` and `x-should-retry`, where they apply. */
  readonly headers?: Readonly<Record<string, string>>;
};

export function fieldsOf({ code, message, details, requestId }: Answer): ErrorEnvelope['error'] {
  return {
    code,
    message,
    ...(details !== undefined && { details }),
    request_id: requestId,
    timestamp: new Date().toISOString(),
  };
}

export function retryHeadersOf({ retryAfterMs, isFinal }: Answer): Record<string, string> {
  return {
    ...(retryAfterMs !== undefined && {
      'retry-after': String(Math.max(1, Math.ceil(retryAfterMs / 1_000))),
    }),
    ...(isFinal && { 'x-should-retry': 'false' }),
  };
}

export function messageEnvelopeOf(answer: Answer): MessageEnvelope {
  const headers = retryHeadersOf(answer);
  return {
    status: 'error',
    statusCode: answer.status,
    ...fieldsOf(answer),
    ...(Object.keys(headers).length > 0 && { headers }),
  };
}

export function isMessageEnvelope(value: unknown): value is MessageEnvelope {
  const hasTexts = ['code', 'message', 'request_id', 'timestamp'].every(
    (key) => typeof read(value, key) === 'string',
  );
  return hasTexts && read(value, 'status') === 'error' && isStatusIn(read(value, 'statusCode'), 400, 599);
}
