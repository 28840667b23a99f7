// What a record holds, as JSON. A change here needs a new format, and the old ones must still be read.
import { read } from '../../../errors/src/internal.js';

const FORMAT = 1;

export const MAX_ANSWER_BYTES = 262_144;

export interface HttpAnswer {
  readonly kind: 'http';
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  /** In base64. */
  readonly body: string;
  /** Of a request body that the handler read by itself, as an upload is. */
  readonly upload?: { readonly digest: string; readonly bytes: number } | undefined;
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

export type StoredAnswer = HttpAnswer | MessageAnswer | { readonly kind: 'not-replayable' };

export const NOT_REPLAYABLE: StoredAnswer = { kind: 'not-replayable' };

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
