import { judgeAnswer } from '../verdict/http-answer.js';
import { firstFound } from '../verdict/table.js';
import { read, readInteger, readText } from '../verdict/thrown-value.js';
import type { FullVerdict } from '../verdict/verdict.js';
import { BUSINESS } from '../verdict/verdicts.js';

/** Where clients keep the answer: on `response` (axios, got, ky), or on the error itself (SDKs, undici). */
const ANSWER_PATHS = [['response'], ['$response'], []] as const;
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
  const isHttpErrors = typeof read(error, 'expose') === 'boolean' && read(error, 'response') === undefined;
  const isFastify = readText(error, 'code')?.startsWith('FST_') === true;
  return isHttpErrors || isFastify ? readInteger(error, 'statusCode') : undefined;
}

/** The status that a dependency gave, with the object that holds it. */
export function answerIn(error: unknown): { readonly status: number; readonly headers: unknown } | undefined {
  return firstFound(ANSWER_PATHS, (path) => {
    const answer = read(error, ...path);
    const status = errorStatusOf(answer);
    return status === undefined ? undefined : { status, headers: read(answer, 'headers') };
  });
}

export function recogniseHttp(error: object): FullVerdict | undefined {
  const ownStatus = frameworkStatusOf(error);
  if (ownStatus !== undefined) return ownStatus < 500 ? BUSINESS : undefined;
  const answer = answerIn(error);
  return answer && judgeAnswer(answer.status, answer.headers);
}

export function httpMethodOf(error: object): string | undefined {
  return firstFound(METHOD_PATHS, (path) => {
    const method = readText(error, ...path)?.toUpperCase();
    return method !== undefined && HTTP_METHOD.test(method) ? method : undefined;
  });
}
