// What a record holds, as JSON. An older process ignores a field that it does not know, and replays no other format.
import { read, readInteger } from '../../../platform/src/internal.js';

const FORMAT = 1;

export const MAX_RESPONSE_BYTES = 262_144;

export interface Upload {
  readonly digest: string;
  readonly bytes: number;
}

/** Two fields, because a process that knows only version 1 refuses every parsed repeat of an `upload`. */
export interface Uploads {
  /** A request body that the handler or an interceptor read. */
  readonly upload?: Upload | undefined;
  /** A request body that middleware read. */
  readonly parsedUpload?: Upload | undefined;
}

/** Digests of the request that a response was made for. A record of version 1 has none. */
export interface ResponseOrigin {
  readonly caller: string;
  readonly body: string;
  /** Not a digest. Missing if the app had no `tenant` option. */
  readonly tenant?: string | null | undefined;
}

export interface HttpResponse extends Uploads {
  readonly kind: 'http';
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  /** In base64. */
  readonly body: string;
}

export type MessageReply =
  | { readonly kind: 'value'; readonly value?: unknown }
  | { readonly kind: 'payload'; readonly payload: unknown }
  | {
      readonly kind: 'error';
      readonly status: number;
      readonly code: string;
      readonly message: string;
      readonly details?: unknown;
    };

export type StoredResponse = (HttpResponse | MessageReply | { readonly kind: 'not-replayable' }) & {
  readonly origin?: ResponseOrigin;
};

export const NOT_REPLAYABLE: StoredResponse = { kind: 'not-replayable' };

/** The response's status alone, for a copy of the request that has another body. */
export function withoutBody(response: StoredResponse): StoredResponse {
  const message = 'The first request with this key failed';
  if (response.kind === 'http') return { kind: 'http', status: response.status, headers: {}, body: '' };
  if (response.kind === 'value') return { kind: 'value' };
  if (response.kind === 'error')
    return { kind: 'error', status: response.status, code: response.code, message };
  if (response.kind !== 'payload') return response;
  // `code` is gRPC's status.
  return { kind: 'payload', payload: { code: readInteger(response.payload, 'code'), message } };
}

export function encodeResponse(response: StoredResponse): string {
  try {
    const text = JSON.stringify({ format: FORMAT, ...response });
    if (response.kind === 'http' || Buffer.byteLength(text) <= MAX_RESPONSE_BYTES) return text;
  } catch {
    // The value cannot be written as JSON, which some transports allow.
  }
  return encodeResponse(NOT_REPLAYABLE);
}

export function decodeResponse(text: string): StoredResponse {
  // A gRPC reply may hold buffers.
  const revive = (_key: string, value: unknown): unknown =>
    read(value, 'type') === 'Buffer' && Array.isArray(read(value, 'data'))
      ? Buffer.from(read(value, 'data') as number[])
      : value;
  const response = JSON.parse(text, revive) as StoredResponse & { readonly format: number };
  return response.format === FORMAT ? response : NOT_REPLAYABLE;
}
