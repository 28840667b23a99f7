import { namesOf, readInteger, readText } from '../../../platform/src/internal.js';
import { classifyResponse } from '../verdict/http-answer.js';
import { table } from '../verdict/table.js';
import type { FullVerdict } from '../verdict/verdict.js';
import { ERROR_RESPONSE, BAD_RESULT, DECLINED, INTERRUPTED, TIMED_OUT } from '../verdict/verdicts.js';

/** JSON-RPC's codes, and the two of the SDK. */
const byCode = table<number>(
  [TIMED_OUT, [-32001]],
  [INTERRUPTED, [-32000]],
  // Parse error, invalid request, unknown method, invalid parameters, unknown resource.
  [DECLINED, [-32700, -32600, -32601, -32602, -32002]],
  [ERROR_RESPONSE, [-32603]],
);

/** The SDK gives the codes of a bad request to a result that fails its schema, after the tool has run. */
const ABOUT_THE_RESULT = /structured content|output (schema|validation)|Invalid \S+ result/i;

export function recogniseMcp(error: object): FullVerdict | undefined {
  const names = namesOf(error);
  const code = readInteger(error, 'code');
  if (names.includes('McpError'))
    return ABOUT_THE_RESULT.test(readText(error, 'message') ?? '') ? BAD_RESULT : byCode(code);
  const isOverHttp = names.includes('StreamableHTTPError') || names.includes('SseError');
  return isOverHttp && code !== undefined && code >= 300 ? classifyResponse(code, undefined) : undefined;
}
