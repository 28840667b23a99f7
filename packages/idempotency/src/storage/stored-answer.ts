// What a record holds, as JSON. An older process ignores a field that it does not know, and replays no other format.
import { read, readInteger } from '../../../platform/src/internal.js';

const FORMAT = 1;

export const MAX_ANSWER_BYTES = 262_144;

export interface Upload {
  readonly digest: string;
  readonly bytes: number;
}

/** Two fields, because a process that knows only version 1 refuses every parsed repeat of an `upload`. */
export interface Uploads {
  /** A request body that the handler or an interceptor read. */
  readonly upload?: Upload | undefined;
  /** One that middleware read. */
  readonly parsedUpload?: Upload | undefined;
}

/** Digests of the request that an answer was made for. A record of version 1 has none. */
export interface AnswerOrigin {
  readonly caller: string;
  readonly body: string;
}

export interface HttpAnswer extends Uploads {
  readonly kind: 'http';
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  /** In base64. */
  readonly body: string;
}

export type MessageAnswer =
  | { readonly kind: 'value'; readonly value?: unknown }
  | { readonly kind: 'payload'; readonly payload: unknown }
  | {
      readonly kind: 'error';
      readonly status: number;
      readonly code: string;
      readonly message: string;
      readonly details?: unknown;
    };

export type StoredAnswer = (HttpAnswer | MessageAnswer | { readonly kind: 'not-replayable' }) & {
  readonly origin?: AnswerOrigin;
};

export const NOT_REPLAYABLE: StoredAnswer = { kind: 'not-replayable' };

/** The answer's status alone, for a copy of the request that has another body. */
export function withoutBody(answer: StoredAnswer): StoredAnswer {
  const message = 'The first request with this key failed';
  switch (answer.kind) {
    case 'http':
      return { kind: 'http', status: answer.status, headers: {}, body: '' };
    case 'value':
      return { kind: 'value' };
    case 'payload':
      // gRPC's status.
      return { kind: 'payload', payload: { code: readInteger(answer.payload, 'code'), message } };
    case 'error':
      return { kind: 'error', status: answer.status, code: answer.code, message };
    default:
      return answer;
  }
}

export function encodeAnswer(answer: StoredAnswer): string {
  try {
    const text = JSON.stringify({ format: FORMAT, ...answer });
    if (answer.kind === 'http' || Buffer.byteLength(text) <= MAX_ANSWER_BYTES) return text;
  } catch {
    // It is no JSON, which its transport may not need.
  }
  return encodeAnswer(NOT_REPLAYABLE);
}

export function decodeAnswer(text: string): StoredAnswer {
  // gRPC's bytes.
  const revive = (_key: string, value: unknown): unknown =>
    read(value, 'type') === 'Buffer' && Array.isArray(read(value, 'data'))
      ? Buffer.from(read(value, 'data') as number[])
      : value;
  const answer = JSON.parse(text, revive) as StoredAnswer & { readonly format: number };
  return answer.format === FORMAT ? answer : NOT_REPLAYABLE;
}
