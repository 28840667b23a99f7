// The ways in which the body of an error response says how long to wait.
import { firstFound, isObject, read, toMilliseconds } from '../../../platform/src/internal.js';

const MAX_VALUES = 200;
const MAX_TEXT_LENGTH = 16_384;

/** Where clients keep the body: axios; got and superagent; ours and undici; the `ai` SDK; openai; Google's two SDKs. */
const BODY_PATHS = [
  ['response', 'data'],
  ['response', 'body'],
  ['body'],
  ['responseBody'],
  ['error'],
  ['errorDetails'],
  ['message'],
] as const;

/** Milliseconds for each unit of a field. Google's RetryInfo has `retryDelay`, as in "6s". */
const FIELDS = new Map([
  ['retryDelay', 1_000],
  ['retry_after', 1_000],
  ['retryAfterSeconds', 1_000],
  ['retry_after_ms', 1],
]);
const AMOUNT = /^(\d{1,9}(?:\.\d+)?)s?$/;
const SENTENCE =
  /\b(?:try again|retry) (?:in|after) (?:((?:[\d.]{1,16}(?:ms|s|m|h)){1,3})|(\d{1,9}) seconds?)\b/i;

type Field = readonly [name: string, value: unknown];

/** The wait that the body on this error asks for. A field for it is trusted before a sentence. */
export function waitInBody(error: unknown): number | undefined {
  const fields = BODY_PATHS.map((path): Field => ['', read(error, ...path)]);
  for (const [, value] of fields) fields.push(...fieldsOf(value, MAX_VALUES - fields.length));
  return firstFound(fields, waitInField) ?? firstFound(fields, waitInSentence);
}

function waitInField([name, value]: Field): number | undefined {
  const unitMs = FIELDS.get(name);
  if (!unitMs || (typeof value !== 'number' && typeof value !== 'string')) return undefined;
  const amount = AMOUNT.exec(String(value))?.[1];
  return amount === undefined ? undefined : Math.ceil(Number(amount) * unitMs);
}

function waitInSentence([, value]: Field): number | undefined {
  const found = typeof value === 'string' ? SENTENCE.exec(value.slice(0, MAX_TEXT_LENGTH)) : null;
  const waitMs = found ? toMilliseconds(found[1] ?? `${found[2]}s`) : undefined;
  return waitMs === undefined ? undefined : Math.ceil(waitMs);
}

/** What is directly inside JSON, parsed or not. */
function fieldsOf(value: unknown, most: number): Field[] {
  try {
    const isJson = typeof value === 'string' && value.length <= MAX_TEXT_LENGTH && /^\s*[[{]/.test(value);
    const data: unknown = isJson ? JSON.parse(value) : value;
    if (Array.isArray(data)) return data.slice(0, most).map((item): Field => ['', item]);
    // An unread body is a stream, and holds no answer.
    const isPlain = isObject(data) && Object.getPrototypeOf(Object.getPrototypeOf(data) ?? data) === null;
    return isPlain ? Object.entries(data).slice(0, most) : [];
  } catch {
    return [];
  }
}
