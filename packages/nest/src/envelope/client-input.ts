import type { Sent } from '../../../core/src/internal.js';
import { BAD_COMMAND, type FullVerdict, HEADER, type Input } from '../../../errors/src/internal.js';
import { isObject } from '../../../platform/src/internal.js';

const MAX_INPUTS = 10_000;

/** A bad value or token that the client did not send is our own bug, and must raise an alert. */
export function verdictBySourceOfInput(verdict: FullVerdict, sent: () => Sent | undefined): FullVerdict {
  const { isCausedBy } = verdict;
  const known = isCausedBy && sent();
  if (!known) return verdict;
  const headers = inputsIn(known.headers).map(({ text }) => ({ name: HEADER, text }));
  return [...inputsIn(known.data), ...headers].some(isCausedBy) ? verdict : BAD_COMMAND;
}

function inputsIn(data: unknown): Input[] {
  const inputs: Input[] = [];
  const fields: (readonly [string, unknown])[] = [['', data]];
  for (const [name, value] of fields) {
    if (value == null || ArrayBuffer.isView(value)) continue;
    if (!isObject(value)) inputs.push({ name, text: String(value as string) });
    else
      for (const [key, inner] of Object.entries(value).slice(0, Math.max(0, MAX_INPUTS - fields.length)))
        fields.push([Array.isArray(value) ? name : key, inner]);
  }
  return inputs;
}
