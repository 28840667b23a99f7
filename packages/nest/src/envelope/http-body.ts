import { STATUS_CODES } from 'node:http';
import { ProgrammingException } from '../../../core/src/index.js';
import { callMethod, read } from '../../../platform/src/internal.js';
import { type Answer, fieldsOf } from './envelope.js';

/** A failure as a client may see it. */
export interface PublicAnswer {
  readonly status: number;
  readonly code: string;
  readonly message: string;
  readonly details: unknown;
  readonly requestId: string;
  /** ISO 8601, in UTC. */
  readonly timestamp: string;
}

/** Gives the body of a failed HTTP response. It must be synchronous. `exception` is raw, and not safe to show. */
export type ErrorFormatter<Request = never> = (
  answer: PublicAnswer,
  context: { readonly exception: unknown; readonly request: Request },
) => unknown;

export const FORMAT_NAMES = ['envelope', 'problem', 'nest'] as const;

export type FormatName = (typeof FORMAT_NAMES)[number];

export function httpBodyOf(answer: Answer, format: FormatName): object {
  const { status } = answer;
  const fields = fieldsOf(answer);
  if (format === 'envelope') return { error: fields };

  const { message, timestamp, ...others } = fields;
  const title = STATUS_CODES[status] ?? answer.code;
  return format === 'nest'
    ? { statusCode: status, message, error: title, ...others }
    : { type: 'about:blank', title, status, detail: message, ...others, timestamp };
}

/** Throws unless the function gives something that can be sent. */
export function formattedBodyOf(
  answer: Answer,
  formatter: ErrorFormatter,
  exception: unknown,
  request: unknown,
): unknown {
  const { status, code, message, details, requestId } = answer;
  const timestamp = new Date().toISOString();
  const body = formatter(
    { status, code, message, details, requestId, timestamp },
    { exception, request: request as never },
  );
  if (typeof read(body, 'then') !== 'function' && JSON.stringify(body) !== undefined) return body;
  callMethod(body, 'then', undefined, () => undefined);
  throw new ProgrammingException('errors.format must return the body, synchronously');
}
