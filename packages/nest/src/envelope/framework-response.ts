import { STATUS_CODES } from 'node:http';
import { HttpStatus } from '@nestjs/common';
import { isError } from '../../../errors/src/internal.js';
import { isObject, read } from '../../../platform/src/internal.js';
import { violationsInBody, violationsInList } from '../validation/violations.js';
import { isStatusIn, type ResponseDraft, STANDARD_ERRORS, standardResponse } from './standard-responses.js';

/** Messages in which Express, Fastify or Nest repeat what the client sent, and what to say instead. */
const ECHOES: readonly (readonly [RegExp, string])[] = [
  [/^(Cannot [A-Z-]+ [^?#]*)[?#].*$/s, '$1'],
  [/^.*(is not valid JSON|JSON at position \d+|end of JSON input).*$/s, 'The request body is not valid JSON'],
  [/^(Failed to decode param '.*|'.*' is not a valid url component)$/s, 'The URL is not valid'],
];

const UNKNOWN_ROUTE = /^Cannot [A-Z-]+ \//;
const MAX_MESSAGE_LENGTH = 2_000;

export function statusName(status: number): string {
  return status === 500 ? 'INTERNAL_ERROR' : (HttpStatus[status] ?? `HTTP_${status}`);
}

/** The response to a Nest `HttpException` or a parser's error, from its status and body. */
export function responseForFramework(status: number, response: unknown, exception?: unknown): ResponseDraft {
  if (!isStatusIn(status, 300, 599)) return standardResponse('INTERNAL_ERROR');

  const {
    message,
    error,
    code: bodyCode,
    errorCode: bodyErrorCode,
    statusCode: _,
    ...others
  } = bodyOf(response);
  const ownCode = [read(exception, 'errorCode'), bodyErrorCode, bodyCode]
    .map(toCode)
    .find((code) => code !== undefined);
  const code = ownCode ?? statusName(status);
  if (status >= 500) return { status, code };

  const violations =
    status === 400 || status === 422 || Array.isArray(message)
      ? (violationsInList(others.errors ?? read(exception, 'errors')) ?? violationsInBody(message))
      : undefined;
  if (violations)
    return {
      status,
      code: ownCode ?? 'VALIDATION_ERROR',
      stockMessage: STANDARD_ERRORS.VALIDATION_ERROR.message,
      details: violations,
    };

  const text = [message, error, STATUS_CODES[status]].find((each) => typeof each === 'string') ?? code;
  if (isObject(error)) others.error = error;
  if (others.status === status) delete others.status;
  const shown = ECHOES.reduce(
    (rest, [echo, replacement]) => rest.replace(echo, replacement),
    text.slice(0, MAX_MESSAGE_LENGTH),
  );
  return {
    status,
    code,
    ...(shown === STATUS_CODES[status] || UNKNOWN_ROUTE.test(shown)
      ? { stockMessage: shown }
      : { message: shown }),
    details: Object.keys(others).length > 0 ? others : undefined,
  };
}

function bodyOf(response: unknown): Record<string, unknown> {
  // An error given as the body holds whatever its client put there: headers, SQL, a whole request.
  if (isError(response)) return {};
  return isObject(response) && !Array.isArray(response) ? { ...response } : { message: response };
}

function toCode(value: unknown): string | undefined {
  return (typeof value === 'string' && value !== '') || typeof value === 'number' ? String(value) : undefined;
}
