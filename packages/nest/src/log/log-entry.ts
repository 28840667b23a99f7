// The log is built from fields that are known to be safe. No error is ever handed to the logger whole.
import { failureContext } from '../../../core/src/index.js';
import { isSaneRequestId, REQUEST_ID_HEADER } from '../../../core/src/internal.js';
import {
  responseIn,
  causeChain,
  cleanMessageOf,
  cleanText,
  errorClassName,
  toPlainJson,
} from '../../../errors/src/internal.js';
import { callMethod, isObject, read, readInteger, readText } from '../../../platform/src/internal.js';

const MAX_FRAMES = 30;
const MAX_MEMBERS = 5;
const FRAME = /^\s+at .*(:\d+:\d+\)?|\(<anonymous>\)|\(native\)|\(index \d+\))$/;
const PLAIN_CODE = /^[\w.-]{1,64}$/;

type Report = Readonly<Record<'requestId' | 'status' | 'code' | 'kind' | 'error', unknown>>;

export function logEntryOf(summary: string, report: Report): { readonly stack: string } {
  const { requestId, status, code, kind, error } = report;
  const context = failureContext(error);
  const [, ...causes] = errorsIn(error);
  return toPlainJson({
    msg: summary,
    request_id: requestId,
    status,
    code,
    kind,
    error: describe(error),
    causes: causes.length > 0 ? causes.map(describe) : undefined,
    operation: context?.operation,
    policy: context?.policy,
    attempts: context?.attempts,
    elapsedMs: context?.elapsedMs,
    delivery: context?.delivery,
    chain: context?.chain,
    args: toPlainJson(context?.args),
    originalError: context && 'originalError' in context ? describe(context.originalError) : undefined,
    stack: stackOf(error),
  }) as { stack: string };
}

/** The stack of the error and of its causes, with each message cleaned. */
function stackOf(error: unknown): string {
  return errorsIn(error)
    .map((each) => [`${nameOf(each)}: ${cleanMessageOf(each)}`, ...framesOf(each)].join('\n'))
    .join('\nCaused by: ');
}

/** The error, its causes, and the first members of an `AggregateError` among them. */
function errorsIn(error: unknown): unknown[] {
  return causeChain(error).flatMap((each) => {
    const count = nameOf(each) === 'AggregateError' ? (readInteger(each, 'errors', 'length') ?? 0) : 0;
    return [
      each,
      ...Array.from({ length: Math.min(count, MAX_MEMBERS) }, (_, index) => read(each, 'errors', index)),
    ];
  });
}

/** An error's class and its message, cleaned as for the log. */
export interface ErrorDescription {
  readonly name: string;
  readonly message: string;
  /** The innermost error that it wraps, if it wraps any. */
  readonly rootCause?: ErrorDescription;
}

/** Use it wherever an event's error is written down. */
export function describeError(error: unknown): ErrorDescription {
  const innermost = causeChain(error).at(-1);
  // A host with several addresses fails with one error for each, and no message of its own.
  const root =
    nameOf(innermost) === 'AggregateError' ? (read(innermost, 'errors', 0) ?? innermost) : innermost;
  return {
    ...nameAndMessageOf(error),
    ...(!Object.is(root, error) && { rootCause: nameAndMessageOf(root) }),
  };
}

function nameAndMessageOf(error: unknown): ErrorDescription {
  return { name: nameOf(error), message: cleanMessageOf(error) };
}

function describe(error: unknown): object {
  const code = readText(error, 'code') ?? readInteger(error, 'code');
  const headers = responseIn(error)?.headers;
  return {
    ...nameAndMessageOf(error),
    code: code !== undefined && PLAIN_CODE.test(String(code)) ? code : undefined,
    status: readInteger(error, 'upstreamStatus') ?? responseIn(error)?.status,
    // The id under which another service logged its side of the failure.
    request_id: [
      read(error, 'request_id'),
      callMethod(headers, 'get', REQUEST_ID_HEADER),
      read(headers, REQUEST_ID_HEADER),
    ].find(isSaneRequestId),
  };
}

function nameOf(error: unknown): string {
  if (!isObject(error)) return error === null ? 'null' : typeof error;
  const name = readText(error, 'name');
  return name !== undefined && /^\w{1,64}(Error|Exception)$/.test(name) ? name : errorClassName(error);
}

function framesOf(error: unknown): string[] {
  const stack = read(error, 'stack');
  if (typeof stack !== 'string') return [];
  // The stack begins with the message, whose own lines could pass for frames.
  const message = read(error, 'message');
  const messageAt = typeof message === 'string' ? stack.indexOf(message) : -1;
  const trace = messageAt < 0 ? stack : stack.slice(messageAt + (message as string).length);
  return trace
    .split('\n', 200)
    .slice(1)
    .filter((line) => line.length < 500 && FRAME.test(line))
    .slice(0, MAX_FRAMES)
    .map((line) => cleanText(line));
}
