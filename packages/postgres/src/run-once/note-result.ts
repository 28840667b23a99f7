import { types } from 'node:util';
import { ProgrammingException } from '../../../errors/src/index.js';
import { readText } from '../../../platform/src/internal.js';

const MAX_BYTES = 262_144;

/** JSON would turn these into `{}` without a word. */
function refuseCollections(_key: string, value: unknown): unknown {
  if (types.isMap(value) || types.isSet(value)) throw new TypeError('it has a Map or a Set');
  return value;
}

/** The result is boxed, since JSON has no `undefined`. */
export function encodeResult(value: unknown): string {
  const refusal = (problem: string | undefined, cause?: unknown): Error =>
    new ProgrammingException(
      `runOnce cannot keep the result of its work (${problem}); return a little JSON data, such as an id.`,
      { cause },
    );
  let text: string;
  try {
    text = JSON.stringify({ value }, refuseCollections);
  } catch (error) {
    throw refusal(readText(error, 'message')?.split('\n')[0], error);
  }
  if (Buffer.byteLength(text) > MAX_BYTES) throw refusal(`it is over ${MAX_BYTES} bytes`);
  return text;
}

export const decodeResult = (text: string): unknown => (JSON.parse(text) as { value?: unknown }).value;
