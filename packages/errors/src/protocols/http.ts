import {
  firstFound,
  isObject,
  namesOf,
  read,
  readInteger,
  readText,
} from '../../../platform/src/internal.js';
import { classifyResponse } from '../verdict/http-answer.js';
import type { FullVerdict } from '../verdict/verdict.js';
import { BUSINESS } from '../verdict/verdicts.js';

/** Where clients keep the HTTP response: on `response` (axios, got, ky), or on the error itself (SDKs, undici). */
const RESPONSE_PATHS = [['response'], ['$response'], []] as const;
const METHOD_PATHS = [
  ['config', 'method'],
  ['options', 'method'],
  ['request', 'method'],
  ['method'],
] as const;
const HTTP_METHOD = /^(GET|HEAD|OPTIONS|PUT|DELETE|POST|PATCH)$/;

function errorStatusOf(answer: unknown): number | undefined {
  const status = readInteger(answer, 'status') ?? readInteger(answer, 'statusCode');
  // A connection lost mid-body leaves a 200 on the error, which is not the failure.
  return status !== undefined && status >= 300 && status < 600 ? status : undefined;
}

/** The status of an error that this app's own HTTP stack raised: `http-errors` or Fastify. */
export function frameworkStatusOf(error: unknown): number | undefined {
  if (isForGraphqlClient(error)) return readInteger(error, 'statusCode');
  const isHttpErrors = typeof read(error, 'expose') === 'boolean' && read(error, 'response') === undefined;
  const isFastify = readText(error, 'code')?.startsWith('FST_') === true;
  return isHttpErrors || isFastify ? readInteger(error, 'statusCode') : undefined;
}

/** An error that a resolver wrote for its client, such as Mercurius's `ErrorWithProps`. */
export function isForGraphqlClient(error: unknown): boolean {
  const hasExtensions = isObject(read(error, 'extensions')) || namesOf(error).includes('ErrorWithProps');
  return hasExtensions && !carriesResponse(error) && read(error, 'originalError') === undefined;
}

/** Whether the error holds part of a request that the app sent, or of the response to one. */
export function carriesResponse(error: unknown): boolean {
  const headers = read(error, 'headers');
  const hasAnswersHeaders = ['get', 'date', 'content-type'].some((key) => read(headers, key) !== undefined);
  return hasAnswersHeaders || CLIENT_FIELDS.some((key) => read(error, key) !== undefined);
}

const CLIENT_FIELDS = ['response', '$response', '$metadata', 'responseHeaders', 'config', 'request', 'url'];

/** The status that a dependency gave, with the object that holds it. */
export function responseIn(
  error: unknown,
): { readonly status: number; readonly headers: unknown } | undefined {
  return firstFound(RESPONSE_PATHS, (path) => {
    const answer = read(error, ...path);
    const status =
      errorStatusOf(answer) ?? errorStatusOf({ status: read(answer, '$metadata', 'httpStatusCode') });
    return status === undefined
      ? undefined
      : { status, headers: read(answer, 'headers') ?? read(answer, 'responseHeaders') };
  });
}

export function recogniseHttp(error: object): FullVerdict | undefined {
  const ownStatus = frameworkStatusOf(error);
  if (ownStatus !== undefined) return ownStatus < 500 ? BUSINESS : undefined;
  const answer = responseIn(error);
  return answer && classifyResponse(answer.status, answer.headers, error);
}

export function httpMethodOf(error: object): string | undefined {
  return firstFound(METHOD_PATHS, (path) => {
    const method = readText(error, ...path)?.toUpperCase();
    return method !== undefined && HTTP_METHOD.test(method) ? method : undefined;
  });
}
